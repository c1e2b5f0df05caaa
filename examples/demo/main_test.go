package main

import (
	"context"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/examples/internal/demoredis"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

const want = `
1. Three HTTP servers register as "greeter".
   listed: a
   listed: b
   listed: c
   GET http://greeter/ -> "Hello from a", 2 times
   GET http://greeter/ -> "Hello from b", 2 times
   GET http://greeter/ -> "Hello from c", 2 times

2. The setting "greeting" changes to "Bonjour".
   GET http://greeter/ -> "Bonjour from a", 2 times
   GET http://greeter/ -> "Bonjour from b", 2 times
   GET http://greeter/ -> "Bonjour from c", 2 times

3. An empty greeting is checked first. The servers refuse it, so it is never written.
   a: in Validate: a greeting must say something
   b: in Validate: a greeting must say something
   c: in Validate: a greeting must say something

4. "Hola" is tried on server c alone, as a canary, and then promoted.
   GET http://greeter/ -> "Bonjour from a", 2 times
   GET http://greeter/ -> "Bonjour from b", 2 times
   GET http://greeter/ -> "Hola from c", 2 times
   promoted
   GET http://greeter/ -> "Hola from a", 2 times
   GET http://greeter/ -> "Hola from b", 2 times
   GET http://greeter/ -> "Hola from c", 2 times

5. Server a drains, shuts down and unregisters.
   listed: b
   listed: c
   GET http://greeter/ -> "Hola from b", 3 times
   GET http://greeter/ -> "Hola from c", 3 times

6. Server b crashes. It is still listed, and calls go around it.
   GET http://greeter/ -> "Hola from c", 6 times
   listed: c
   b expired `

func check(t *testing.T, url string) {
	var out strings.Builder
	require.NoError(t, demoredis.Run(url, &out, run))
	assert.Contains(t, regexp.MustCompile(` at \S+`).ReplaceAllString(out.String(), ""), want)
}

func TestDemoOnItsOwn(t *testing.T) {
	t.Parallel()
	check(t, "")
}

func TestDemoTwiceOnRealRedis(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	url := "redis://" + redistest.Real(t).Addr
	check(t, url)
	check(t, url)
}

func TestDemoRightAfterAnInterruptedRun(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	url := "redis://" + redistest.Mini(t).Addr
	require.NoError(t, demoredis.Run(url, io.Discard, func(ctx context.Context, r *demoredis.Redis, _ io.Writer) error {
		s, err := startServer(ctx, r, "b")
		if err == nil {
			s.crash()
		}
		return err
	}))
	check(t, url)
}
