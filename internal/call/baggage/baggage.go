// Package baggage carries a call's lane: in a context, and in the W3C baggage header.
//
// Module rollcallgrpc imports it, and may be older than the root module beside it.
// So these names and signatures stay as they are.
package baggage

import (
	"context"
	"net/url"
	"strings"
)

// Header is the name as net/http spells it. gRPC's metadata takes any case.
const Header = "Baggage"

const laneKey = "rollcall-lane"

type contextKey struct{}

// NewContext returns a context in lane. With "" it is in none, whatever a header says.
func NewContext(ctx context.Context, lane string) context.Context {
	return context.WithValue(ctx, contextKey{}, lane)
}

// FromContext returns the lane of NewContext, if that has been given one.
func FromContext(ctx context.Context) (lane string, given bool) {
	lane, given = ctx.Value(contextKey{}).(string)
	return lane, given
}

// Member returns the header's member for lane. As the last one, it overrides any other.
func Member(lane string) string { return laneKey + "=" + url.PathEscape(lane) }

// Lane returns the lane in the header's values, or "". Of several, the last counts.
func Lane(values []string) (lane string) {
	for _, value := range values {
		for member := range strings.SplitSeq(value, ",") {
			if encoded, isLane := cutLane(member); isLane {
				lane, _ = url.PathUnescape(encoded) // a malformed one is none
			}
		}
	}
	return lane
}

// WithLane returns one value for the header that has the other members of values,
// and lane unless that is empty.
func WithLane(values []string, lane string) string {
	var members []string
	for _, value := range values {
		for member := range strings.SplitSeq(value, ",") {
			if _, isLane := cutLane(member); !isLane && strings.TrimSpace(member) != "" {
				members = append(members, strings.TrimSpace(member))
			}
		}
	}
	if lane != "" {
		members = append(members, Member(lane))
	}
	return strings.Join(members, ",")
}

// cutLane reads a member, which is KEY=VALUE and then any properties, each after a semicolon.
func cutLane(member string) (encoded string, isLane bool) {
	pair, _, _ := strings.Cut(member, ";")
	key, value, _ := strings.Cut(pair, "=")
	return strings.TrimSpace(value), strings.TrimSpace(key) == laneKey
}
