package main

import (
	"io"
	"testing"

	"github.com/rollcall/rollcall/examples/internal/demoredis"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestCertificatesDecideWhoAnswersAndWhoMayCall(t *testing.T) {
	testbed.Prints(t, `blog has registered as pay too, and orders has made 10 calls to pay
pay got 10, and blog got 0
blog calls pay: only orders may call this
`, func(url string, out io.Writer) error { return demoredis.Run(url, out, run) })
}
