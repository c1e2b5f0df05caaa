//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/reserved"
)

// tenOf is a group of the keys "0" to "9".
type tenOf[T any] struct {
	K0 T `config:"0,secret"`
	K1 T `config:"1,secret"`
	K2 T `config:"2,secret"`
	K3 T `config:"3,secret"`
	K4 T `config:"4,secret"`
	K5 T `config:"5,secret"`
	K6 T `config:"6,secret"`
	K7 T `config:"7,secret"`
	K8 T `config:"8,secret"`
	K9 T `config:"9,secret"`
}

type hundredSecrets = tenOf[tenOf[string]]

// benchEncrypted binds 100 secrets from a plain config and from an encrypted one. It reads
// one from each, and then changes one at a time. The keyring counts its decryptions.
// A write's time is from the call of Set until the same client's binding has the value.
func benchEncrypted() {
	s := startRedis()
	defer s.stop()
	private, public, err := encryption.GenerateKey()
	check(err)
	keyFile := filepath.Join(must(os.MkdirTemp(scratch, "keys")), "app.key")
	check(os.WriteFile(keyFile, []byte(private), 0o600))
	client := s.rollcallOn(s.redis(redis.Options{}), rollcall.Options{DecryptionKeyFile: keyFile})
	decryptions := inside.Of(client).Decryptions

	change := rollcall.Change{Set: map[string]string{}}
	for i := range 100 {
		key := fmt.Sprintf("%d.%d", i/10, i%10)
		change.Set[key], change.Secrets = "secret", append(change.Secrets, key)
	}
	configs := []*rollcall.Config{client.Config("plain"), client.Config("encrypted")}
	check(configs[1].Set(ctx, reserved.Recipients, public))
	var bindings []*rollcall.Binding[hundredSecrets]
	var loops []loop
	for _, config := range configs {
		must(config.Apply(ctx, change))
		b := must(rollcall.Bind[hundredSecrets](ctx, config))
		bindings, loops = append(bindings, b), append(loops, func(n int) {
			sum := 0
			for range n {
				sum += len(b.Get().K3.K7)
			}
			total.Add(int64(sum))
		})
	}
	atBind := decryptions.Load()
	gets := race(1, loops...)

	writes := sized(500, 20)
	var times [2][]float64
	for round := range writes {
		for i, config := range configs {
			value, began := fmt.Sprint("secret ", round), time.Now()
			check(config.Set(ctx, "3.7", value))
			times[i] = append(times[i], float64(time.Since(began)))
			if bindings[i].Get().K3.K7 != value {
				panic("the binding lacks the new secret")
			}
		}
	}
	heading("a config of 100 secrets", "plain", "encrypted", "encrypted / plain")
	row("Binding.Get", ns(gets[0]), ns(gets[1]), atMost(gets[1]/gets[0], sameSpeed))
	row("a write of one secret", ns(median(times[0])), ns(median(times[1])), ratio(median(times[1]), median(times[0])))
	heading("decryptions in that config", "count")
	row("at Bind", fmt.Sprint(atBind))
	row("for each write of one secret", atMost(float64(decryptions.Load()-atBind)/float64(writes), 1))
}
