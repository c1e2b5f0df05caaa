package doctor

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The documented ACL passes the doctor, so it also allows whatever passes this test.
func TestEveryCommandOfTheStoreIsTried(t *testing.T) {
	t.Parallel()
	tried := []string{"EVAL", "EVALSHA", "PING", "PUBLISH"}
	for _, command := range slices.Concat(harmless, creating) {
		tried = append(tried, strings.Fields(command)[0])
	}
	for pattern, commandsIn := range map[string]func(string) []string{"../../store/lua/*.lua": commandsInLua, "../../store/*.go": commandsInGo} {
		files, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, files, pattern)
		for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, err := os.ReadFile(file)
			require.NoError(t, err)
			for _, command := range commandsIn(string(source)) {
				assert.True(t, slices.Contains(tried, command), "%s uses %s; add it to internal/tool/doctor/access.go", file, command)
			}
		}
	}
}

func TestCommandsAreFoundHoweverTheyAreWritten(t *testing.T) {
	t.Parallel()
	assert.ElementsMatch(t, []string{"EXISTS", "PTTL", "LPUSH"},
		commandsInLua(`redis.call("exists", k); redis.pcall( 'pttl', k); batched('LPUSH', k, 'WITHSCORES'); put('keys', 1)`))
	assert.ElementsMatch(t, []string{"ZREVRANGE", "SET", "WAIT", "OBJECT"},
		commandsInGo(`p.ZRevRangeWithScores(ctx, k); rdb.SetArgs(callCtx, k); rdb.Do(ctx, "wait"); redis.NewIntCmd(ctx, "object"); s.Round(ctx)`))
}

func captures(pattern, source string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(source, -1) {
		found = append(found, match[1])
	}
	return found
}

var cmdable = reflect.TypeFor[redis.Cmdable]()

// commandsInLua also finds a command that is handed to a helper: a word in capitals for which go-redis has a method.
func commandsInLua(source string) (commands []string) {
	for _, name := range captures(`redis\.p?call\(\s*['"](\w+)`, source) {
		commands = append(commands, strings.ToUpper(name))
	}
	words := captures(`['"]([A-Z]+)['"]`, source)
	for method := range cmdable.Methods() {
		if name := strings.ToUpper(method.Name); slices.Contains(words, name) && !slices.Contains(commands, name) {
			commands = append(commands, name)
		}
	}
	return commands
}

// commandsInGo learns what a method of go-redis sends by calling it on a pipeline that is never run.
func commandsInGo(source string) (commands []string) {
	for _, name := range captures(`\.(?:Do|New\w*Cmd)\([\w.()]+, "(\w+)"`, source) {
		commands = append(commands, strings.ToUpper(name))
	}
	rdb := redis.NewClient(&redis.Options{})
	defer func() { _ = rdb.Close() }()
	for _, name := range captures(`\.(\w+)\([\w.]*(?:[cC]tx|context)`, source) {
		method, exists := cmdable.MethodByName(name)
		if !exists || !method.Type.Out(0).Implements(reflect.TypeFor[redis.Cmder]()) {
			continue
		}
		var args []reflect.Value
		for kind := range method.Type.Ins() {
			if kind.Kind() == reflect.Pointer {
				args = append(args, reflect.New(kind.Elem()))
			} else {
				args = append(args, reflect.Zero(kind))
			}
		}
		if method.Type.IsVariadic() {
			args = args[:len(args)-1]
		}
		queued := reflect.ValueOf(rdb.Pipeline()).MethodByName(name).Call(args)[0].Interface().(redis.Cmder)
		commands = append(commands, strings.ToUpper(queued.Name()))
	}
	return commands
}
