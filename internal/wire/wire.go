// Package wire holds the encodings that all of rollcall's stored data shares.
// docs/storage.md describes them, and the Lua scripts have their counterparts.
package wire

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// Pack encodes each item as <length>:<bytes>.
func Pack(items ...string) string {
	size := 0
	for _, item := range items {
		size += len(item) + len("1234:")
	}
	var packed strings.Builder
	packed.Grow(size)
	for _, item := range items {
		packed.WriteString(strconv.Itoa(len(item)))
		packed.WriteByte(':')
		packed.WriteString(item)
	}
	return packed.String()
}

// Unpack decodes what Pack has encoded. The items share packed's memory.
func Unpack(packed string) (items []string, ok bool) {
	items = make([]string, 0, 6)
	for packed != "" {
		length, rest, found := strings.Cut(packed, ":")
		n, err := strconv.ParseUint(length, 10, 31)
		if !found || err != nil || int(n) > len(rest) {
			return nil, false
		}
		items, packed = append(items, rest[:n]), rest[n:]
	}
	return items, true
}

// Integer reads a missing or corrupt number as 0, as the scripts do.
func Integer(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// Decimal is the reverse of Integer.
func Decimal[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// JSON is for rollcall's own types, which always encode.
func JSON(value any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSuffix(out.String(), "\n")
}
