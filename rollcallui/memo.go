package rollcallui

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/saved"
)

const (
	readTimeout = 10 * time.Second
	// For this long after a read has failed, requests get the last good value at once, and do not wait for the next read.
	outageMemory = 3 * time.Second
)

var errSilent = errors.New("it does not answer in time")

// A memo shares reads of Redis among all requests, and keeps the last good one of
// each key for an outage. A read runs only while a request wants it.
type memo[T any] struct {
	read  func(ctx context.Context, key string, last T) (T, error)
	limit int // of keys; the least recently used goes first

	mu      sync.Mutex // guards the entries too
	entries map[string]*entry[T]
}

// A reading is the last good value, and why there is no newer one.
type reading[T any] struct {
	value T
	at    time.Time // when the read that gave value began; zero if none did
	err   error
}

type entry[T any] struct {
	reading[T]
	began, ended time.Time     // of the last read that has ended
	running      chan struct{} // closed when the read under way ends; nil if there is none
	used         time.Time
}

// get returns the outcome of a read that began at notBefore or later. If that read has
// not ended by giveUp and there is an older value, it returns the older value with an error.
func (m *memo[T]) get(ctx context.Context, key string, notBefore, giveUp time.Time) reading[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.entry(key)
	for e.began.Before(notBefore) {
		m.start(key, e)
		if e.err != nil && isOutage(e.err) && time.Since(e.ended) < outageMemory {
			break
		}
		var impatient <-chan time.Time
		if !e.at.IsZero() {
			impatient = time.After(time.Until(giveUp))
		}
		if err := m.await(ctx, e.running, impatient); err != nil {
			return reading[T]{e.value, e.at, err}
		}
	}
	return e.reading
}

// latest is get for a read that takes too long to wait for. It returns the last good value at once.
func (m *memo[T]) latest(key string, notBefore time.Time) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.entry(key)
	if e.began.Before(notBefore) {
		m.start(key, e)
	}
	return e.value
}

// start begins a read, unless one is under way.
func (m *memo[T]) start(key string, e *entry[T]) {
	if e.running == nil {
		e.running = make(chan struct{})
		go m.refresh(key, e, e.value)
	}
}

// await waits for a read. It is called with the lock held, and releases it while it waits.
func (m *memo[T]) await(ctx context.Context, done <-chan struct{}, impatient <-chan time.Time) error {
	m.mu.Unlock()
	defer m.mu.Lock()
	select {
	case <-done:
		return nil
	case <-impatient:
		return errSilent
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *memo[T]) refresh(key string, e *entry[T], last T) {
	ctx, cancel := context.WithTimeout(saved.Suppress(context.Background()), readTimeout)
	defer cancel()
	began := time.Now()
	value, err := m.read(ctx, key, last)

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case err == nil:
		e.reading = reading[T]{value: value, at: began}
	case isOutage(err):
		e.err = err
	default:
		e.reading = reading[T]{err: err}
	}
	e.began, e.ended = began, time.Now()
	close(e.running)
	e.running = nil
	if e.at.IsZero() {
		delete(m.entries, key) // or requests for names that do not exist would push good values out
	} else {
		m.evict()
	}
}

// forget drops what is kept for key, also from a read that is under way.
func (m *memo[T]) forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}

func (m *memo[T]) entry(key string) *entry[T] {
	if m.entries == nil {
		m.entries = map[string]*entry[T]{}
	}
	if m.entries[key] == nil {
		m.entries[key] = new(entry[T])
	}
	m.entries[key].used = time.Now()
	return m.entries[key]
}

// evict drops the least recently used value if there are too many.
func (m *memo[T]) evict() {
	kept, oldest := 0, ""
	for key, e := range m.entries {
		if e.at.IsZero() {
			continue
		}
		if kept++; kept == 1 || e.used.Before(m.entries[oldest].used) {
			oldest = key
		}
	}
	if kept > m.limit {
		delete(m.entries, oldest)
	}
}
