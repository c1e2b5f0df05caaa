package main

import (
	"io"
	"testing"

	"github.com/rollcall/rollcall/examples/internal/demoredis"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestTheReaderFollowsTheWriter(t *testing.T) {
	testbed.Prints(t, `the reader gets "old name", and again "old name"; queries so far: 1
after the writer's change it gets "new name"; queries so far: 2
`, func(url string, out io.Writer) error { return demoredis.Run(url, out, run) })
}
