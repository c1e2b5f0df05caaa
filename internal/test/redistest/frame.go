package redistest

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Frame is one command, reply or published message on its way through a Proxy.
type Frame struct {
	Text    string // as on the wire
	Request bool   // from the client

	link *link
}

// word returns the first string of a list.
func (f Frame) word() string {
	if lines := strings.SplitN(f.Text, "\r\n", 4); len(lines) == 4 {
		return lines[2]
	}
	return ""
}

// Is reports whether f is the given command.
func (f Frame) Is(command string) bool { return f.Request && strings.EqualFold(f.word(), command) }

// IsScript reports whether f runs a script and holds text among its keys and arguments.
func (f Frame) IsScript(text string) bool {
	return (f.Is("evalsha") || f.Is("eval")) && strings.Contains(f.Text, text)
}

// IsMessage reports whether f is a published message.
func (f Frame) IsMessage() bool { return !f.Request && f.link.pubsub.Load() && f.word() == "message" }

// SameConnection reports whether both frames are on one connection.
func (f Frame) SameConnection(other Frame) bool { return f.link == other.link }

// Forward sends f on. It may be called later, or more than once.
func (f Frame) Forward() {
	to := f.link.client
	if f.Request {
		to = f.link.server
	}
	_, _ = io.WriteString(to, f.Text) // the pump that reads this connection notices its end
}

// HangUp closes f's connection.
func (f Frame) HangUp() { f.link.close() }

// Replay runs a command on s now, as if the network had held it back until then.
func (f Frame) Replay(t testing.TB, s *Server) {
	conn, err := net.Dial("tcp", s.Addr)
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	_, err = io.WriteString(conn, f.Text)
	require.NoError(t, err)
	reply, err := readFrame(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	require.NotEqual(t, byte('-'), reply[0], "%s", reply)
}

// readFrame appends one value of RESP2 or RESP3 to frame.
func readFrame(r *bufio.Reader, frame []byte) ([]byte, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return nil, err
	}
	frame = append(frame, line...)
	n, _ := strconv.Atoi(strings.TrimSpace(line[1:]))
	switch line[0] {
	case '$', '=', '!':
		if n >= 0 {
			frame = append(frame, make([]byte, n+2)...)
			_, err = io.ReadFull(r, frame[len(frame)-n-2:])
		}
	case '%':
		n *= 2
		fallthrough
	case '*', '~', '>':
		for ; n > 0 && err == nil; n-- {
			frame, err = readFrame(r, frame)
		}
	}
	return frame, err
}
