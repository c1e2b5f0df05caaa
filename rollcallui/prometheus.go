package rollcallui

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/rollcall/rollcall"
)

// A targetGroup is an item of Prometheus's HTTP service discovery.
type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// getTargets lists draining instances too: one that was drained to be looked into must keep its metrics.
func (c *console) getTargets(w http.ResponseWriter, r *http.Request) error {
	return get(c, w, r, func(v *visit) ([]targetGroup, error) {
		instances, err := v.instancesOf(v.query["service"])
		if err == nil {
			err = v.refuseEmpty(instances)
		}
		groups := []targetGroup{}
		for _, inst := range instances {
			groups = append(groups, targetGroup{[]string{inst.Addr}, labelsOf(inst)})
		}
		return groups, err
	})
}

// instancesOf returns those of the named services or, without names, of all.
func (v *visit) instancesOf(names []string) (instances []rollcall.Instance, err error) {
	if len(names) == 0 {
		services, err := look(v, &v.services, "")
		for _, name := range slices.Sorted(maps.Keys(services)) {
			instances = append(instances, services[name]...)
		}
		return instances, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		list, err := v.list(name)
		if err != nil {
			return nil, err
		}
		instances = append(instances, list...)
	}
	return instances, nil
}

// Prometheus 2 refuses the whole answer if one label's name has such a character.
var notInLabelName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

func labelsOf(inst rollcall.Instance) map[string]string {
	const prefix = "__meta_rollcall_"
	labels := map[string]string{
		prefix + "service": inst.Service, prefix + "id": inst.ID,
		prefix + "weight": strconv.Itoa(inst.Weight), prefix + "draining": strconv.FormatBool(inst.Draining || inst.Lane != ""),
	}
	if inst.Lane != "" { // it counts as draining, for a reader that knows no lanes
		labels[prefix+"lane"] = inst.Lane
	}
	for _, key := range slices.Sorted(maps.Keys(inst.Metadata)) { // so that of two keys with one label, the same always wins
		labels[prefix+"metadata_"+notInLabelName.ReplaceAllString(key, "_")] = inst.Metadata[key]
	}
	return labels
}
