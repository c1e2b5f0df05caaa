// Command puppet is one rollcall client, driven over its standard input and output.
// Tests build it against the release. Its arguments are a Redis URL, and
// rollcall.Options in JSON.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"

	"github.com/redis/go-redis/v9/logging"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
)

func main() {
	logging.Disable()
	var opts rollcall.Options
	if err := json.Unmarshal([]byte(os.Args[2]), &opts); err != nil {
		log.Fatal(err)
	}
	stdio := struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout}
	if err := remote.Serve(stdio, os.Args[1], opts); err != nil {
		log.Fatal(err)
	}
}
