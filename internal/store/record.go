package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/wire"
)

// State says what has become of an instance.
type State string

// The states of a record.
const (
	Live         State = "L"
	Unregistered State = "U" // kept for a while, so that a delayed write cannot revive it
	Expired      State = "X" // its lease lapsed; the owner may return
)

// A Record is an instance as it is stored.
type Record struct {
	ID      string
	State   State
	Started int64  // Unix milliseconds on Redis's clock; 0 asks Put to set it
	Owner   string // the registration's token
	Seq     uint64 // orders the owner's writes
	Drain   int64  // counts an operator's changes; odd while drained
	TTL     time.Duration
	Body    Body // of a Live record
}

// Body is the part of a record that the scripts do not look into. Each field has
// the name and the type that it has in rollcall.Instance.
type Body struct {
	Addr     string            `json:"addr"`
	Weight   int               `json:"weight"`
	Load     int               `json:"load,omitempty"`
	Draining bool              `json:"draining,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Lane     string            `json:"lane,omitempty"`
}

// A storedBody is a Body as JSON. The earlier releases know no lanes, and must send
// a lane's instance no calls. So its "draining" is always true, and whether it really
// drains is in a field of its own.
type storedBody struct {
	Body
	LaneDraining bool `json:"laneDraining,omitempty"`
}

func (b Body) encode() string {
	stored := storedBody{Body: b}
	if b.Lane != "" {
		stored.Draining, stored.LaneDraining = true, b.Draining
	}
	return wire.JSON(stored)
}

func decodeBody(text string) (Body, error) {
	var stored storedBody
	err := json.Unmarshal([]byte(text), &stored)
	if stored.Lane != "" {
		stored.Draining = stored.LaneDraining
	}
	return stored.Body, err
}

const instancePrefix = "i:"

// Equal takes no Metadata and empty Metadata for the same.
func (b Body) Equal(o Body) bool {
	sameMetadata := maps.Equal(b.Metadata, o.Metadata)
	b.Metadata, o.Metadata = nil, nil
	return sameMetadata && reflect.DeepEqual(b, o)
}

// Size is what counts against the limit on a record.
func (b Body) Size() int { return len(b.encode()) }

// Drained reports whether an operator has drained the instance.
func (r Record) Drained() bool { return r.Drain%2 == 1 }

func (r Record) encode() string {
	body := ""
	if r.State == Live {
		body = r.Body.encode()
	}
	// The script fills in the owner that this one replaces.
	return fmt.Sprintf("%s %d %s 0 %d %d %d %s", r.State, r.Started, r.Owner, r.Seq, r.Drain, r.TTL.Milliseconds(), body)
}

func decodeRecord(field, text string) (Record, error) {
	id, isInstance := strings.CutPrefix(field, instancePrefix)
	parts := strings.SplitN(text, " ", 8)
	if !isInstance || len(parts) != 8 {
		return Record{}, errors.New("it is not an instance's record")
	}
	var malformed bool
	number := func(text string, bits int) int64 {
		n, err := strconv.ParseUint(text, 10, bits)
		malformed = malformed || err != nil
		return int64(n)
	}
	r := Record{
		ID: strings.Clone(id), State: State(parts[0]), Started: number(parts[1], 53), Owner: parts[2],
		Seq: uint64(number(parts[4], 53)), Drain: number(parts[5], 53), TTL: time.Duration(number(parts[6], 43)) * time.Millisecond,
	}
	switch {
	case malformed, r.State != Live && r.State != Unregistered && r.State != Expired:
		return Record{}, errors.New("its header is malformed")
	case r.State != Live:
		return r, nil
	}
	var err error
	if r.Body, err = decodeBody(parts[7]); err != nil {
		return Record{}, err
	}
	host, _, err := limits.SplitAddr(r.Body.Addr)
	if err == nil && host == "" {
		err = errors.New("its address has no host")
	}
	return r, errors.Join(err, limits.CheckName("ID", id), limits.CheckWeight(r.Body.Weight))
}

// Records are the records of a snapshot or an event.
type Records struct {
	Good    []Record
	Corrupt error // why one of the others could not be read
}

func (rs *Records) add(field, text string) {
	r, err := decodeRecord(field, text)
	if err != nil {
		rs.Corrupt = fmt.Errorf("field %s: %w", limits.Quote(field), err)
		return
	}
	rs.Good = append(rs.Good, r)
}

// DecodeRecords reads the change in a service's event. It reports false if a
// snapshot must be read instead.
func DecodeRecords(change []string) (Records, bool) {
	var records Records
	for i := 0; i+1 < len(change); i += 2 {
		records.add(change[i], change[i+1])
	}
	return records, len(change) > 0 && len(change)%2 == 0 && records.Corrupt == nil
}

// EncodeList returns records in the form of an event's change, for a file. It is never nil.
func EncodeList(records []Record) []byte {
	list := []byte{}
	for _, r := range records {
		list = append(list, wire.Pack(instancePrefix+r.ID, r.encode())...)
	}
	return list
}

// DecodeList reads what EncodeList wrote.
func DecodeList(list []byte) ([]Record, bool) {
	items, ok := wire.Unpack(string(list))
	if !ok || len(items) == 0 {
		return nil, ok
	}
	records, ok := DecodeRecords(items)
	if !ok {
		return nil, false
	}
	return records.Good, true
}
