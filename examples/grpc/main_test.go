package main

import (
	"io"
	"testing"

	"github.com/rollcall/rollcall/examples/internal/demoredis"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestTheConsumerFollowsTheProvider(t *testing.T) {
	testbed.Prints(t, `the first provider charged 250 cents
its replacement charged 250 cents
`, func(url string, out io.Writer) error { return demoredis.Run(url, out, run) })
}
