package model

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/rollcall/rollcall/internal/wire"
)

// A Declaration is one key as a struct binds it.
type Declaration struct {
	Key      string `json:"key"`
	Type     string `json:"type"`
	Default  string `json:"default,omitempty"`
	Required bool   `json:"required,omitempty"`
	Secret   bool   `json:"secret,omitempty"`
	From     string `json:"from,omitempty"` // the shared config that gives the value while this one does not
}

// A Schema is the declarations of one struct.
type Schema struct {
	ID      string // a hash of Keys
	Keys    []Declaration
	Running bool // a binding had it when it was read from Redis
}

// NewSchema gives equal lists of keys the same ID.
func NewSchema(keys []Declaration) Schema {
	sum := sha256.Sum256([]byte(wire.JSON(keys)))
	return Schema{ID: hex.EncodeToString(sum[:8]), Keys: keys}
}

// SecretKeys returns the keys that s declares secret.
func (s Schema) SecretKeys() (keys []string) {
	for _, d := range s.Keys {
		if d.Secret {
			keys = append(keys, d.Key)
		}
	}
	return keys
}
