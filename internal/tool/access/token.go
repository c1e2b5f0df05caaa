package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/printable"
)

// A TokenHash stands for a token in the file. A token is random, so a fast hash is enough.
type TokenHash [sha256.Size]byte

// HashOf returns a token's SHA-256.
func HashOf(token string) TokenHash { return sha256.Sum256([]byte(token)) }

func (h TokenHash) String() string { return hex.EncodeToString(h[:]) }

// NewToken returns a personal token, and the line that gives it to user in the file's users.
func NewToken(user string) (token, line string, err error) {
	if err := checkUser(user); err != nil {
		return "", "", err
	}
	if !needsNoQuotes.MatchString(user) {
		user = "'" + strings.ReplaceAll(user, "'", "''") + "'"
	}
	token = "rollcall_" + rand.Text() // the prefix lets a scanner find one that has leaked
	return token, fmt.Sprintf("%s: {%s: %s}", user, hashField, HashOf(token)), nil
}

var needsNoQuotes = regexp.MustCompile(`^\pL[\pL\d_.@-]*$`)

// NameRunes is where the history cuts a user's name off.
const NameRunes = 100

// checkUser refuses a name that another could turn into when it is escaped or cut off for the history.
func checkUser(name string) error {
	switch {
	case name == "" || name != strings.TrimSpace(name):
		return fmt.Errorf("the user's name %s is empty, or has a space at an end", limits.Quote(name))
	case utf8.RuneCountInString(name) >= NameRunes:
		return fmt.Errorf("the user's name %s is too long; the limit is %d characters", limits.Quote(name), NameRunes-1)
	case printable.Escape(name, "") != name || strings.Contains(name, `\`):
		return fmt.Errorf("the user's name %s has a backslash or a control character", limits.Quote(name))
	}
	return nil
}
