package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// format is the number of the stored format. It rises only for an incompatible change.
const format = 1

// A FormatError refuses data that a later release stored in an incompatible way.
type FormatError struct{ Format string }

func (e *FormatError) Error() string {
	return fmt.Sprintf("Redis holds it in format %s, newer than format %d that this client reads; upgrade rollcall", e.Format, format)
}

// A Version names one state of a feed. The zero Version is a feed that does not exist.
type Version struct {
	Epoch   string // made with the feed
	Counter uint64
	Token   string // made for each write, because counters are reused after a failover
}

func (v Version) String() string {
	if v == (Version{}) {
		return ""
	}
	return strconv.Itoa(format) + "." + v.Epoch + "." + strconv.FormatUint(v.Counter, 10) + "." + v.Token
}

// Unreadable differs from every version that a follower can hold.
var Unreadable = Version{Epoch: "!"}

// ParseVersion reads a corrupt version as none, as the scripts do.
func ParseVersion(text string) (Version, error) {
	number, rest, found := strings.Cut(text, ".")
	if n, err := strconv.ParseUint(number, 10, 32); found && err == nil && n > format {
		return Unreadable, &FormatError{Format: number}
	}
	epoch, rest, _ := strings.Cut(rest, ".")
	count, token, _ := strings.Cut(rest, ".")
	counter, err := strconv.ParseUint(count, 10, 64)
	padded := len(count) > 1 && count[0] == '0' // String would not give the same text
	if err == nil && !padded && number == strconv.Itoa(format) && IsToken(epoch) && IsToken(token) {
		return Version{epoch, counter, token}, nil
	}
	return Version{}, nil
}

// IsToken reports whether text is one or more letters and digits.
func IsToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
}
