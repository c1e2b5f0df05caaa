package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rollcall/rollcall/internal/tool/configfile"
)

// The most that is read, in MiB. The limits on values and configs apply after that.
const (
	valueLimit  = 8   // a value of 4 MiB with CRLF
	importLimit = 128 // a config of 16 MiB in escapes
)

func fileName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// read returns what decoder makes of a file.
func (s *session) read(path string, decoder transform.Transformer, limit int) (string, error) {
	source := s.cmd.Root().Reader
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }() // it was only read
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(source, decoder), int64(limit)<<20+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > limit<<20:
		return "", fmt.Errorf("%s is too large; the limit is 4 MiB for a value and 16 MiB for a config", fileName(path))
	case len(bytes.Trim(data, "\r\n")) == 0: // most often, a command before the pipe has failed
		return "", fmt.Errorf("%s is empty", fileName(path))
	}
	return string(data), nil
}

// readLines returns a file as UTF-8 with LF, however it was saved.
func (s *session) readLines(path string, limit int) (string, error) {
	text, err := s.read(path, unicode.BOMOverride(transform.Nop), limit)
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return "", fmt.Errorf("%s is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8", fileName(path))
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), err
}

// readText is readLines without final line breaks.
func (s *session) readText(path string, limit int) (string, error) {
	text, err := s.readLines(path, limit)
	return strings.TrimRight(text, "\n"), err
}

// readValue also checks what is named as JSON, since no process may have declared its type yet.
func (s *session) readValue(key, path string) (string, error) {
	if s.cmd.Bool("raw") {
		return s.read(path, transform.Nop, valueLimit)
	}
	text, err := s.readText(path, valueLimit)
	if err == nil && (isJSONName(key) || isJSONName(path)) && !s.cmd.Bool("force") {
		if err := configfile.CheckJSON(text); err != nil {
			return "", fmt.Errorf("%s: %w", fileName(path), err)
		}
	}
	return text, err
}

func isJSONName(name string) bool { return strings.EqualFold(filepath.Ext(name), ".json") }
