package httpbody

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const text = "the whole body"

// A stream is a body of the caller's own type.
type stream struct {
	io.Reader
	closes int
}

func (s *stream) Close() error {
	s.closes++
	return nil
}

// A source makes the streams of one request, and remembers them.
type source struct{ streams []*stream }

func (s *source) open(r io.Reader) io.ReadCloser {
	s.streams = append(s.streams, &stream{Reader: r})
	return s.streams[len(s.streams)-1]
}

func (s *source) getBody() (io.ReadCloser, error) { return s.open(strings.NewReader(text)), nil }

func (s *source) requests() map[string]func() *http.Request {
	inMemory := func(r io.Reader) func() *http.Request {
		return func() *http.Request { return &http.Request{Body: io.NopCloser(r)} }
	}
	return map[string]func() *http.Request{
		"a string": inMemory(strings.NewReader(text)),
		"bytes":    inMemory(bytes.NewReader([]byte(text))),
		"a buffer": inMemory(bytes.NewBufferString(text)),
		"a stream": func() *http.Request { return &http.Request{Body: s.open(strings.NewReader(text))} },
		"a stream with GetBody": func() *http.Request {
			return &http.Request{Body: s.open(strings.NewReader(text)), GetBody: s.getBody}
		},
		"a stream whose GetBody fails": func() *http.Request {
			return &http.Request{Body: s.open(strings.NewReader(text)), GetBody: func() (io.ReadCloser, error) { return nil, io.ErrClosedPipe }}
		},
		"a stream that fails": func() *http.Request {
			return &http.Request{Body: s.open(iotest.ErrReader(errors.New("disk"))), GetBody: s.getBody}
		},
	}
}

func sendWhole(t *testing.T, b Body) {
	got, err := io.ReadAll(b.Reader)
	require.NoError(t, err)
	assert.Equal(t, text, string(got))
	require.NoError(t, b.Reader.Close())
}

func TestEachAttemptGetsTheWholeBodyAndEachStreamIsClosedOnce(t *testing.T) {
	const untouched, partlyRead, running = "untouched", "partly read", "running"
	for _, c := range []struct {
		body, first string
		another     bool
	}{
		{"a string", untouched, true}, {"a string", partlyRead, true}, {"a string", running, true},
		{"bytes", partlyRead, true}, {"bytes", running, true},
		{"a buffer", partlyRead, true}, {"a buffer", running, true},
		{"a stream", untouched, true}, {"a stream", partlyRead, false}, {"a stream", running, false},
		{"a stream with GetBody", untouched, true}, {"a stream with GetBody", partlyRead, true}, {"a stream with GetBody", running, true},
		{"a stream whose GetBody fails", untouched, true}, {"a stream whose GetBody fails", partlyRead, false}, {"a stream whose GetBody fails", running, false},
		{"a stream that fails", partlyRead, false},
	} {
		t.Run(c.body+", "+c.first, func(t *testing.T) {
			var s source
			r := NewRequest(s.requests()[c.body]())
			first, next := r.First(), r.Copy
			if c.first == partlyRead {
				_, err := first.Reader.Read(make([]byte, 3))
				assert.Equal(t, err != nil, first.Failed())
			}
			if c.first != running {
				require.NoError(t, first.Reader.Close())
				next = r.Again
			}

			second, ok := next()
			require.Equal(t, c.another, ok)
			if ok {
				sendWhole(t, second)
			}
			r.Release()
			if c.first == running { // net/http may go on after RoundTrip has returned
				sendWhole(t, first)
			}
			for _, stream := range s.streams {
				assert.Equal(t, 1, stream.closes)
			}
		})
	}
}

func TestNoBodyCanAlwaysBeSentAgain(t *testing.T) {
	for _, none := range []io.ReadCloser{nil, http.NoBody} {
		r := NewRequest(&http.Request{Body: none})
		assert.True(t, r.First().Empty())
		assert.True(t, r.CanCopy())
		again, ok := r.Again()
		assert.True(t, ok)
		assert.Equal(t, none, again.Reader)
	}
}

func TestABodyInMemoryKeepsTheTypeThatNetHTTPKnows(t *testing.T) {
	req := new(source).requests()["a string"]()
	r := NewRequest(req)
	assert.IsType(t, req.Body, r.First().Reader)
	second, _ := r.Copy()
	assert.IsType(t, req.Body, second.Reader)
}

func TestABodyThatNoAttemptGotIsClosed(t *testing.T) {
	var s source
	r := NewRequest(s.requests()["a stream"]())
	r.Release()
	assert.Equal(t, 1, s.streams[0].closes)
}

func TestALateReadByAFailedAttemptTakesNothing(t *testing.T) {
	r := NewRequest(new(source).requests()["a stream"]())
	first := r.First()
	second, ok := r.Again()
	require.True(t, ok)
	_, err := first.Reader.Read(make([]byte, 3))
	require.ErrorIs(t, err, http.ErrBodyReadAfterClose)
	assert.False(t, first.Failed())
	sendWhole(t, second)
}

func TestARecordingServesOnlyIfItIsWhole(t *testing.T) {
	for name, c := range map[string]struct {
		size, read int64
		whole      bool
	}{
		"read to its end": {maxRecorded, maxRecorded + 1, true},
		"partly read":     {10, 5, false},
		"too long":        {maxRecorded + 1, maxRecorded + 2, false},
	} {
		want := strings.Repeat("x", int(c.size))
		r := NewRequest(&http.Request{Body: new(source).open(strings.NewReader(want))})
		first := r.First()
		first.Record()
		_, _ = io.CopyN(io.Discard, first.Reader, c.read)
		assert.False(t, r.CanCopy(), name)

		r.UseRecording()
		second, ok := r.Again()
		require.Equal(t, c.whole, ok, name)
		if ok {
			got, _ := io.ReadAll(second.Reader)
			assert.Equal(t, want, string(got))
		}
	}
}
