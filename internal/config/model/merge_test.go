package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/wire"
)

// hashOf reads words such as "a=1@2/20", which is a key with its value, revision and
// write time; "a@2/20", a tombstone; and "pruned:30", any other field. The token of a
// write is its time, so equal words stand for one write.
func hashOf(epoch string, revision int, words string) map[string]string {
	hash := map[string]string{"v": fmt.Sprintf("1.%s.%d.T", epoch, revision), "revision": fmt.Sprint(revision), "tag": fmt.Sprint("T", words)}
	if epoch == "" {
		clear(hash)
	}
	for word := range strings.FieldsSeq(words) {
		key, write, isKey := strings.Cut(word, "@")
		if !isKey {
			at := strings.LastIndex(word, ":")
			hash[word[:at]] = word[at+1:]
			continue
		}
		key, text, isSet := strings.Cut(key, "=")
		if isSet {
			hash[ValuePrefix+key] = text
		}
		made, micros, _ := strings.Cut(write, "/")
		hash[WritePrefix+key] = made + " " + micros + " W" + micros
	}
	return hash
}

func configOf(t *testing.T, hash map[string]string) *Config {
	c, err := FromHash(hash, time.UnixMicro(1000))
	require.NoError(t, err)
	return c
}

func wordsOf(texts map[string]string) string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		words = append(words, key+"="+texts[key])
	}
	return strings.Join(words, " ")
}

func TestMergeOfTwoCopies(t *testing.T) {
	manyTombstones := ""
	for i := range TombstonesKept {
		manyTombstones += fmt.Sprintf(" gone%d@2/20", i)
	}
	for name, c := range map[string]struct {
		local, remote map[string]string
		remembered    bool // Redis has had the doubtful writes

		values    string
		revision  int64
		unneeded  bool
		history   []string // the values after each entry that is added; "lost" for one that fills a gap
		restarted bool     // the history
		secrets   []string
	}{
		"equal copies": {
			local: hashOf("E", 1, "a=1@1/10"), remote: hashOf("E", 1, "a=1@1/10"),
			values: "a=1", revision: 1, unneeded: true,
		},
		"Redis is ahead": {
			local: hashOf("E", 1, "a=1@1/10 b=1@1/10"), remote: hashOf("E", 3, "a=2@2/20 b@3/30"),
			values: "a=2", revision: 3, unneeded: true,
		},
		"Redis has lost the config": {
			local: hashOf("E", 7, "a=1@6/10 b@7/20 s:a:1"), remote: hashOf("", 0, ""),
			values: "a=1", revision: 7, history: []string{"a=1"}, restarted: true, secrets: []string{"a"},
		},
		"a write between the loss and the write-back stays": {
			local: hashOf("E", 7, "a=1@6/10 b=1@7/20"), remote: hashOf("F", 1, "b=2@1/30"),
			values: "a=1 b=2", revision: 8, history: []string{"a=1 b=1", "a=1 b=2"}, restarted: true,
		},
		"so does a deletion": {
			local: hashOf("E", 7, "a=1@6/10 b=1@7/20"), remote: hashOf("F", 0, "b@0/30"),
			values: "a=1", revision: 8, history: []string{"a=1 b=1", "a=1"}, restarted: true,
		},
		"another client has written back an older copy": {
			local: hashOf("E", 7, "a=2@7/20"), remote: hashOf("F", 6, "a=1@6/10 restored:6 origin:E"),
			values: "a=2", revision: 8, history: []string{"a=2", "a=2"},
		},
		"Redis has gone back": {
			local: hashOf("E", 4, "a=2@2/20 b@4/40"), remote: hashOf("E", 1, "a=1@1/10 b=1@1/10"),
			values: "a=2", revision: 5, history: []string{"lost", "lost", "a=2", "a=2"},
		},
		"Redis has gone back, and reused a revision's number": {
			local: hashOf("E", 2, "a=2@2/20 b=1@1/10"), remote: hashOf("E", 2, "a=1@1/10 b=2@2/30"),
			values: "a=2 b=2", revision: 3, history: []string{"a=2 b=2"},
		},
		"at equal times the higher revision wins": {
			local: hashOf("E", 1, "a=1@1/10"), remote: hashOf("E", 2, "a=2@2/10"),
			values: "a=2", revision: 2, unneeded: true,
		},
		"a higher revision with an earlier time loses if Redis never had the other write": {
			local: hashOf("E", 1, "a=1@1/20"), remote: hashOf("E", 2, "a=2@2/10"),
			values: "a=1", revision: 3, history: []string{"a=1"},
		},
		"and wins if it replaced that write, under a clock that was behind": {
			local: hashOf("E", 1, "a=1@1/20"), remote: hashOf("E", 2, "a=2@2/10"), remembered: true,
			values: "a=2", revision: 2,
		},
		"a key that has vanished returns if Redis never had it": {
			local: hashOf("E", 1, "a=1@1/10"), remote: hashOf("E", 2, "b=1@2/20"),
			values: "a=1 b=1", revision: 3, history: []string{"a=1 b=1"},
		},
		"and stays away if Redis had it": {
			local: hashOf("E", 1, "a=1@1/10"), remote: hashOf("E", 2, "b=1@2/20"), remembered: true,
			values: "b=1", revision: 2, unneeded: true,
		},
		"a key from before the tombstones were dropped stays away": {
			local: hashOf("E", 1, "a=1@1/10"), remote: hashOf("E", 9, "pruned:50"),
			revision: 9, unneeded: true,
		},
		"a key from after that returns": {
			local: hashOf("E", 10, "a=1@10/60"), remote: hashOf("E", 9, "pruned:50"),
			values: "a=1", revision: 11, history: []string{"a=1", "a=1"},
		},
		"tombstones past the limit are not put back": {
			local: hashOf("E", 1, "old@1/10"), remote: hashOf("E", 2, manyTombstones),
			revision: 2, unneeded: true,
		},
		"a removed config stays removed": {
			local: hashOf("E", 1, "a=1@1/10"), remote: hashOf("E", 2, "removed:50"),
			revision: 2, unneeded: true,
		},
		"a lost mark returns without a revision": {
			local: hashOf("E", 1, "a=1@1/10 s:a:1"), remote: hashOf("E", 2, "a=2@2/20 s:b:1"),
			values: "a=2", revision: 2, secrets: []string{"a", "b"},
		},
		"a secret by declaration is not marked": {
			local: hashOf("E", 1, "a=1@1/10 d:a:1"), remote: hashOf("E", 2, "a=2@2/20"),
			values: "a=2", revision: 2, unneeded: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			local, remote := configOf(t, c.local), configOf(t, c.remote)
			overwritten := map[Write]bool{}
			for _, write := range Doubtful(local, remote) {
				overwritten[write] = c.remembered
			}
			m := NewMerge(local, remote, overwritten)
			w := m.WriteBack("NEW")
			assert.Equal(t, !c.unneeded, m.Needed())
			assert.Equal(t, c.values, wordsOf(w.Result.Texts()))
			assert.Equal(t, c.revision, w.Result.Revision)
			assert.Equal(t, c.secrets, w.Result.SecretKeys())
			assert.Equal(t, c.restarted, w.RestartHistory)
			assert.Equal(t, c.history, historyOf(w))
			assert.Equal(t, configOf(t, c.local), local, "a copy never changes")
			if c.unneeded {
				return
			}

			// What the script stores is the result, and leaves nothing to write back.
			hash := maps.Clone(c.remote)
			hash["v"] = w.Result.Version.String()
			for pair := range slices.Chunk(w.SetFields, 2) {
				hash[pair[0]] = pair[1]
			}
			for _, field := range w.DeleteFields {
				delete(hash, field)
			}
			stored := configOf(t, hash)
			assert.Equal(t, w.Result, stored)
			assert.False(t, NewMerge(local, stored, nil).Needed())
			assert.Equal(t, cmp.Or(remote.Version.Epoch, "NEW"), stored.Version.Epoch)
			assert.True(t, !sameEpoch(local, stored) || stored.Version.Counter > max(local.Version.Counter, remote.Version.Counter))
		})
	}
}

// historyOf reads w's entries as a reader of the history would.
func historyOf(w WriteBack) (states []string) {
	h := History{Config: w.Result, Entries: map[string]string{}}
	for i, entry := range w.History {
		h.Entries[HistoryField(w.Result.Revision-int64(len(w.History)-1-i))] = entry.Text
	}
	for revision, values := range h.Walk {
		if revision.Lost {
			states = append(states, "lost")
		} else {
			states = append(states, wordsOf(values))
		}
	}
	slices.Reverse(states)
	return states
}

func TestACopyOfAnotherRedisIsContradicted(t *testing.T) {
	saved := configOf(t, hashOf("E", 2, "a=2@2/20")) // confirmed at 1000
	for name, c := range map[string]struct {
		remote      map[string]string
		contradicts bool
	}{
		"an empty Redis":                   {hashOf("", 0, ""), false},
		"one that has gone back":           {hashOf("E", 1, "a=1@1/10"), false},
		"one that was written to since":    {hashOf("F", 1, "a=3@1/2000"), false},
		"an earlier write that it lacks":   {hashOf("E", 3, "a=2@2/20 b=1@3/30"), true},
		"an earlier write of other origin": {hashOf("F", 1, "a=1@1/10"), true},
		"a write-back of an older copy":    {hashOf("F", 1, "a=1@1/10 origin:E"), false},
	} {
		assert.Equal(t, c.contradicts, configOf(t, c.remote).Contradicts(saved), name)
	}
}

func TestATombstoneWithoutAWriteStillWinsByItsTime(t *testing.T) {
	created := configOf(t, hashOf("F", 0, ""))
	remote, _ := created.Next(wire.Version{Epoch: "F", Counter: 1, Token: "T"}, []string{"0 30 T", "renew", "a", ""})
	merged := NewMerge(configOf(t, hashOf("E", 1, "a=1@1/10")), remote, nil).WriteBack("NEW").Result
	assert.Empty(t, merged.Texts())
}

func TestAMergeInMemoryHasTheLaterValuesUnderRedissRevision(t *testing.T) {
	local, remote := configOf(t, hashOf("E", 7, "a=1@6/10 b=1@7/20 c@7/20")), configOf(t, hashOf("F", 1, "b=2@1/30"))
	kept := NewMerge(local, remote, nil).InMemory()
	assert.Equal(t, "a=1 b=2", wordsOf(kept.Texts()))
	assert.Equal(t, []any{remote.Version, remote.Revision, remote.Tag}, []any{kept.Version, kept.Revision, kept.Tag})
	assert.Equal(t, []string{"a"}, kept.Lacking)
	for _, key := range []string{"a", "b", "c"} {
		assert.Equal(t, remote.Values[key].Write, kept.WriteInRedis(key), key)
	}
	version, event := wire.Version{Epoch: "F", Counter: 3, Token: "T"}, []string{"3 50 T", "set", "c", "1"}
	next, _ := kept.Next(version, event)
	assert.Nil(t, next, "it needs a snapshot")

	kept = NewMerge(kept, configOf(t, hashOf("F", 2, "a=1@2/40 b=2@1/30")), nil).InMemory()
	assert.Empty(t, kept.Lacking)
	next, _ = kept.Next(version, event)
	assert.Equal(t, Write("3 50 T"), next.WriteInRedis("c"))
	assert.Empty(t, kept.WriteInRedis("c"), "a copy never changes")
}
