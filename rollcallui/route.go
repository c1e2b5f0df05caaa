package rollcallui

import (
	"slices"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

type routeView struct {
	ops.Route
	All    []settingRow // every setting, also those that are not set
	Shares []sideRow
}

type settingRow struct {
	ops.RouteSetting
	Key string
}

type sideRow struct {
	ops.Side
	Counted float64 // its share of the calls that the callers have just counted, from 0 to 1
}

func routeViewOf(r ops.Route, list []rollcall.Instance, traffic trafficView) *routeView {
	view := routeView{Route: r}
	for _, name := range route.Names {
		row := settingRow{ops.RouteSetting{Name: name}, route.Key(r.Service, name)}
		if at := slices.IndexFunc(r.Settings, func(s ops.RouteSetting) bool { return s.Name == name }); at >= 0 {
			row.RouteSetting = r.Settings[at]
		}
		if view.All = append(view.All, row); name == route.NameSplit && len(r.Sides) > 0 {
			view.Shares = sharesOf(r.Sides, row.Value, list, traffic)
		}
	}
	return &view
}

func sharesOf(sides []ops.Side, splitText string, list []rollcall.Instance, traffic trafficView) []sideRow {
	split, _ := route.ParseSplit(splitText) // a split that is in effect has parsed before
	calls, all := make([]uint64, len(sides)), uint64(0)
	for _, instance := range list {
		if rate := traffic.Of(instance.ID); rate != nil && instance.Lane == "" {
			calls[split.Side(instance.Metadata)] += rate.Calls
			all += rate.Calls
		}
	}
	rows := make([]sideRow, len(sides))
	for i, side := range sides {
		rows[i] = sideRow{side, float64(calls[i]) / float64(max(all, 1))}
	}
	return rows
}

var routeHints = map[route.Name]string{
	route.NameLanes:      "on lets a call in a lane go to that lane's instances.",
	route.NameSplit:      "Shares of the calls by Metadata, such as version=v2 5%, version=v3 0%. What is left goes to the others.",
	route.NameNear:       "The name of a label, such as zone. Calls stay where it is the same, as far as that can carry them.",
	route.NameBalancer:   "A built-in balancer, such as least-latency.",
	route.NameTimeout:    "For a call with all its attempts, such as 2s.",
	route.NameTryTimeout: "For one attempt, such as 300ms.",
	route.NameRetries:    "0, 1 or 2 more attempts, for a call that may be repeated.",
	route.NameHedge:      "auto, or a delay such as 20ms, after which a GET also goes to a second instance.",
}

func routeFieldOf(key string, e ops.Entry) field {
	_, name := route.CutKey(key)
	return field{Key: key, Entry: e, Control: "line", Hint: routeHints[name] + ` Write "off" to do without.`, Opened: fingerprint(e.Value), IsRoute: true}
}
