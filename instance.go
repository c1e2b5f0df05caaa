package rollcall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/store"
)

// An Instance is one server of a service.
type Instance struct {
	Service string

	// ID tells the service's instances apart. Register uses Addr if it is empty.
	ID string

	// Addr is host:port. Register replaces an empty or unspecified host (":8080",
	// "[::]:8080") with this machine's address on the route to Redis or, where
	// that is loopback, with another interface's address if there is one.
	Addr string

	// Weight is the instance's share of calls, from 1 to 1,000,000. Register
	// turns 0 into 100. To get no calls, set Draining.
	Weight int

	// Load is self-reported, such as the users online. See [LeastLoad].
	Load int

	// Draining instances are listed but never picked.
	Draining bool

	// Metadata is UTF-8 text, such as a zone or a version. With the other fields
	// it must fit in 16 KiB.
	Metadata map[string]string

	// Started is set by Register from Redis's clock, and tells a restart apart.
	Started time.Time

	// Lane, if not empty, has the instance get only the calls of that lane, as for a
	// branch build. Only [Client.WatchAll] lists it. See [WithLane].
	Lane string

	// This pads Instance to a multiple of 16 bytes. The compiler copies a struct 16 bytes at a time,
	// and otherwise lets the last two moves overlap. That stalls the processor when the copy is
	// copied again, and costs each Pick about a fifth of its time.
	_ int64
}

const defaultWeight = 100

func (i Instance) clone() Instance {
	i.Metadata = maps.Clone(i.Metadata)
	return i
}

// editable returns a copy whose Metadata can be written to.
func (i Instance) editable() Instance {
	if i = i.clone(); i.Metadata == nil {
		i.Metadata = map[string]string{}
	}
	return i
}

// storedFields gives, for each field of a record's Body, the index of the field of
// Instance with the same name. So a new field is declared in those two structs, and
// is then stored, compared and merged with no more code.
var storedFields = func() (indexes []int) {
	for stored := range reflect.TypeFor[store.Body]().Fields() {
		field, _ := reflect.TypeFor[Instance]().FieldByName(stored.Name)
		indexes = append(indexes, field.Index[0])
	}
	return indexes
}()

func (i Instance) body() (body store.Body) {
	from, to := reflect.ValueOf(&i).Elem(), reflect.ValueOf(&body).Elem()
	for stored, field := range storedFields {
		to.Field(stored).Set(from.Field(field))
	}
	return body
}

// instanceOf is the instance as callers see it: an operator's drain counts too.
func instanceOf(service string, r store.Record) Instance {
	inst := Instance{Service: service, ID: r.ID}
	from, to := reflect.ValueOf(&r.Body).Elem(), reflect.ValueOf(&inst).Elem()
	for stored, field := range storedFields {
		to.Field(field).Set(from.Field(stored))
	}
	inst.Draining = inst.Draining || r.Drained()
	if r.Started != 0 {
		inst.Started = time.UnixMilli(r.Started)
	}
	return inst
}

func (i Instance) equal(o Instance) bool {
	return i.Service == o.Service && i.ID == o.ID && i.Started.Equal(o.Started) && i.body().Equal(o.body())
}

// takeChanges takes from result only what differs from base, so that a slow
// OnHeartbeat callback does not undo an Update made while it ran.
func (i *Instance) takeChanges(base, result Instance) {
	before, after := reflect.ValueOf(base), reflect.ValueOf(result)
	for field, value := range reflect.ValueOf(i).Elem().Fields() {
		if at := field.Index[0]; value.Comparable() && !after.Field(at).Equal(before.Field(at)) {
			value.Set(after.Field(at))
		}
	}
	for key := range base.Metadata {
		if _, kept := result.Metadata[key]; !kept {
			delete(i.Metadata, key)
		}
	}
	for key, value := range result.Metadata {
		if old, had := base.Metadata[key]; !had || old != value {
			i.Metadata[key] = value
		}
	}
}

// prepare returns a private copy of inst, completed and fit to be stored.
func (c *Client) prepare(ctx context.Context, inst Instance) (Instance, error) {
	if inst = inst.clone(); len(inst.Metadata) == 0 {
		inst.Metadata = nil // as it reads back
	}
	inst.Lane = strings.TrimSpace(inst.Lane)
	host, port, err := limits.SplitAddr(strings.TrimSpace(inst.Addr))
	if err := c.checkOpen(limits.CheckName("service", inst.Service), err, limits.CheckWeight(inst.Weight), checkMetadata(inst), checkLane(inst.Lane)); err != nil {
		return inst, err
	}
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		route, err := c.routeToRedis(ctx)
		if err != nil {
			return inst, fmt.Errorf("finding the address to advertise: %w", err)
		}
		host = advertised(route, interfaceAddrs(), ip.Is4()).String()
		c.log.Info("rollcall: chose the address to advertise", "service", inst.Service, "given", inst.Addr, "addr", net.JoinHostPort(host, port))
	}
	inst.Addr = net.JoinHostPort(host, port)
	if inst.ID == "" {
		inst.ID = inst.Addr
	}
	if size := len(inst.Service) + len(inst.ID) + inst.body().Size(); size > limits.RecordBytes {
		return inst, errs.New(ErrInvalid, "its record has %d bytes; the limit is 16 KiB", size)
	}
	return inst, errs.Invalid(limits.CheckName("ID", inst.ID))
}

func checkMetadata(inst Instance) error {
	for key, value := range inst.Metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return errors.New("metadata " + limits.Quote(key) + " is not UTF-8; encode binary data, as in base64")
		}
	}
	return nil
}

func checkLane(lane string) error {
	if lane == "" {
		return nil
	}
	return limits.CheckName("lane", lane)
}
