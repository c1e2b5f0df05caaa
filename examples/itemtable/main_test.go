package main

import (
	"io"
	"testing"

	"github.com/rollcall/rollcall/examples/internal/demoredis"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestTheTableReloadsUnlessValidateRefusesIt(t *testing.T) {
	testbed.Prints(t, `at start: {ID:1 Name:sword Price:100}
after an upload: {ID:1 Name:sword Price:80}
rollcall: config "game": in Validate: item 1 is there twice
after an upload: {ID:1 Name:sword Price:80}
`, func(url string, out io.Writer) error { return demoredis.Run(url, out, run) })
}
