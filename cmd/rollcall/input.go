package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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
	case strings.Trim(string(data), "\r\n") == "": // most often, a command before the pipe has failed
		return "", fmt.Errorf("%s is empty", fileName(path))
	}
	return string(data), nil
}

// readText returns a file as UTF-8 with LF and without final line breaks, however it was saved.
func (s *session) readText(path string, limit int) (string, error) {
	text, err := s.read(path, unicode.BOMOverride(transform.Nop), limit)
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return "", fmt.Errorf("%s is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8", fileName(path))
	}
	return strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), err
}

// readValue also checks what is named as JSON, since no process may have declared its type yet.
func (s *session) readValue(key, path string) (string, error) {
	if s.cmd.Bool("raw") {
		return s.read(path, transform.Nop, valueLimit)
	}
	text, err := s.readText(path, valueLimit)
	isJSON := strings.EqualFold(filepath.Ext(key), ".json") || strings.EqualFold(filepath.Ext(path), ".json")
	if err == nil && isJSON && !s.cmd.Bool("force") {
		if err := checkJSON(text); err != nil {
			return "", fmt.Errorf("%s: %w", fileName(path), err)
		}
	}
	return text, err
}

func checkJSON(text string) error {
	err := json.Unmarshal([]byte(text), new(json.RawMessage))
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return err
	}
	lines := strings.Split(text[:max(syntax.Offset-1, 0)], "\n")
	return fmt.Errorf("bad JSON at line %d, column %d: %w", len(lines), utf8.RuneCountInString(lines[len(lines)-1])+1, err)
}
