// Package limits holds the bounds on what rollcall stores, and the checks for
// names and addresses. They apply to callers' input and to what is read back
// from Redis.
package limits

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The limits that docs/operations.md lists.
const (
	NameBytes         = 255
	RecordBytes       = 16 << 10
	MaxWeight         = 1_000_000
	MinTTL            = 100 * time.Millisecond
	ValueBytes        = 4 << 20
	ConfigBytes       = 16 << 20
	ConfigKeys        = 10_000
	NoteBytes         = 4 << 10
	InvalidationBytes = 1 << 20
	Services          = 10_000
	LabelBytes        = 4 << 10
	ProcessBytes      = 64 << 10
	HistoryRevisions  = 100
	HistoryBytes      = 32 << 20
)

// EncryptedPrefix starts the stored text of an encrypted value.
const EncryptedPrefix = "rollcall-encrypted:"

// EncryptedValueBytes is what a value of ValueBytes may grow to: it is in base64, after
// a sealed key for each recipient.
const EncryptedValueBytes = ValueBytes/3*4 + 8<<10

// ValueFits reports whether text is within the limit for a value, which counts the bytes before encryption.
func ValueFits(text string) bool {
	return len(text) <= ValueBytes || len(text) <= EncryptedValueBytes && strings.HasPrefix(text, EncryptedPrefix)
}

// CheckName reports why name cannot name a thing of the given kind, such as "service".
func CheckName(kind, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%s is empty; a name has 1 to %d bytes", kind, NameBytes)
	case len(name) > NameBytes:
		return fmt.Errorf("%s %s has %d bytes; the limit is %d", kind, Quote(name), len(name), NameBytes)
	case !utf8.ValidString(name):
		return fmt.Errorf("%s %s is not UTF-8", kind, Quote(name))
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%s %s has a control character", kind, Quote(name))
	}
	return nil
}

// CheckLabels reports why labels cannot describe a process.
func CheckLabels(labels map[string]string) error {
	size := 0
	for key, value := range labels {
		if err := CheckName("label", key); err != nil {
			return err
		}
		if !utf8.ValidString(value) {
			return fmt.Errorf("the value of label %s is not UTF-8", Quote(key))
		}
		size += len(key) + len(value)
	}
	if size > LabelBytes {
		return fmt.Errorf("the labels have %d bytes; the limit is 4 KiB", size)
	}
	return nil
}

// CheckInvalidation reports why keys cannot be dropped from cache in one message.
func CheckInvalidation(cache string, keys []string) error {
	bytes := 0
	for _, key := range keys {
		bytes += max(len(key), 1)
	}
	if bytes > InvalidationBytes {
		return fmt.Errorf("the keys have %d bytes; the limit is 1 MiB, so use InvalidateAll", bytes)
	}
	return CheckName("cache", cache)
}

// CheckWeight reports why weight is out of range.
func CheckWeight(weight int) error {
	if weight < 1 || weight > MaxWeight {
		return fmt.Errorf("weight %d is outside 1 to 1,000,000", weight)
	}
	return nil
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_.-]{0,253}$`)

// SplitAddr splits host:port. The host may be empty. What passes is safe as the host of a URL.
func SplitAddr(addr string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(addr)
	switch {
	case strings.Contains(addr, "://"):
		err = errors.New("is a URL; write host:port")
	case err != nil:
		err = errors.New("is not host:port, such as 10.0.0.7:8080 or [fd00::7]:8080")
	case !isPort(port):
		err = errors.New("needs a port from 1 to 65535; a listener's Addr has the real one")
	case !isHost(host):
		err = errors.New("has a host that is neither an IP address nor a DNS name")
	}
	if err != nil {
		return "", "", fmt.Errorf("address %s %w", Quote(addr), err)
	}
	return host, port, nil
}

func isPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}

func isHost(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Zone() == "" || hostName.MatchString(ip.Zone())
	}
	return hostName.MatchString(host)
}

// Quote makes text of any length and content fit into a message.
func Quote(text string) string {
	const most = 64
	if utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*q...", most, text)
	}
	return strconv.Quote(text)
}
