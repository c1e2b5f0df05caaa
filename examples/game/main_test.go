package main

import (
	"io"
	"testing"

	"github.com/rollcall/rollcall/examples/internal/demoredis"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestPlayersFillTheEmptiestGatewaysOfTheirOwnGroup(t *testing.T) {
	testbed.Prints(t, `game-europe had [40 10] users online, and 50 players logged in:
  gateway-1 reports 50 users and knows fight servers [game-europe-arena]
  gateway-2 reports 50 users and knows fight servers [game-europe-arena]
game-asia had [0 0 100] users online, and 50 players logged in:
  gateway-1 reports 25 users and knows fight servers [game-asia-arena]
  gateway-2 reports 25 users and knows fight servers [game-asia-arena]
  gateway-3 reports 100 users and knows fight servers [game-asia-arena]
`, func(url string, out io.Writer) error { return demoredis.Run(url, out, run) })
}
