package ops

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
)

// A Service counts its instances, but for those of lanes.
type Service struct {
	Name      string `json:"name"`
	Instances int    `json:"instances"`
	Draining  int    `json:"draining"`
}

// Services returns those that have an instance, sorted.
func (o Operator) Services(ctx context.Context) ([]Service, error) {
	names, err := o.Client.Services(ctx)
	if err != nil {
		return nil, err
	}
	services := []Service{}
	for _, name := range names {
		list, err := o.Client.Instances(ctx, name)
		if err != nil {
			return nil, err
		}
		services = append(services, ServiceOf(name, list))
	}
	return services, nil
}

// ServiceOf counts list.
func ServiceOf(name string, list []rollcall.Instance) Service {
	service := Service{Name: name}
	for _, instance := range list {
		if instance.Lane != "" {
			continue
		}
		if service.Instances++; instance.Draining {
			service.Draining++
		}
	}
	return service
}

// An Instance is a [rollcall.Instance] with what its callers make of it.
type Instance struct {
	Service  string            `json:"service"`
	ID       string            `json:"id"`
	Addr     string            `json:"addr"`
	Weight   int               `json:"weight"`
	Load     int               `json:"load"`
	Draining bool              `json:"draining"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Started  time.Time         `json:"started"`
	Aside    []Complaint       `json:"aside,omitempty"`

	// An instance of a lane is given as Draining, so that a reader who knows no lanes sends it nothing.
	Lane         string `json:"lane,omitempty"`
	LaneDraining bool   `json:"lane_draining,omitempty"` // it gets not even its lane's calls
}

// A Complaint is why one caller has set an instance aside.
type Complaint struct {
	Process string `json:"process"`
	Host    string `json:"host"`
	Reason  string `json:"reason"`
}

// Instances returns those of a service, with their callers' complaints.
func (o Operator) Instances(ctx context.Context, service string) ([]Instance, error) {
	list, err := o.AllInstances(ctx, service)
	if err != nil {
		return nil, err
	}
	processes, err := o.Processes(ctx)
	return InstancesOf(list, processes), err
}

// AllInstances is Client.Instances with those of lanes.
func (o Operator) AllInstances(ctx context.Context, service string) ([]rollcall.Instance, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	lists, err := o.Client.WatchAll(ctx, service)
	if err != nil {
		return nil, err
	}
	return <-lists, nil
}

// WatchInstances calls show with a service's instances, and again when they or
// the complaints change, until ctx ends or show fails.
func (o Operator) WatchInstances(ctx context.Context, service string, show func([]Instance) error) error {
	lists, err := o.Client.WatchAll(ctx, service)
	if err != nil {
		return err
	}
	list, open := <-lists
	poll := time.NewTicker(time.Second) // complaints have no feed
	defer poll.Stop()
	var processes []Process
	var shown []Instance
	for due := true; open; {
		if due {
			limited, cancel := context.WithTimeout(ctx, time.Second)
			if now, err := o.Processes(limited); err == nil { // in an outage the last ones stand, as the list does
				processes = now
			}
			cancel()
		}
		if instances := InstancesOf(list, processes); !reflect.DeepEqual(instances, shown) {
			if err := show(instances); err != nil {
				return err
			}
			shown = instances
		}
		select {
		case list, open = <-lists:
			due = false
		case <-poll.C:
			due = true
		}
	}
	return nil
}

// Drain stops new calls to an instance, or lifts that, and returns the instance as a list.
func (o Operator) Drain(ctx context.Context, service, id string, draining bool) ([]Instance, error) {
	list, err := o.setDraining(ctx, service, []string{id}, draining)
	if err != nil {
		return nil, err
	}
	processes, err := o.Processes(ctx)
	return InstancesOf(list, processes), err
}

// setDraining returns the instances as they then are.
func (o Operator) setDraining(ctx context.Context, service string, ids []string, draining bool) ([]rollcall.Instance, error) {
	var failures []error
	for _, id := range ids {
		failures = append(failures, o.Client.SetDraining(ctx, service, id, draining))
	}
	if err := errors.Join(failures...); err != nil {
		return nil, err
	}
	list, err := o.AllInstances(ctx, service)
	return slices.DeleteFunc(list, func(i rollcall.Instance) bool { return !slices.Contains(ids, i.ID) }), err
}

// InstancesOf joins a list with the complaints of processes.
func InstancesOf(list []rollcall.Instance, processes []Process) []Instance {
	complaints := map[instanceName][]Complaint{}
	for _, p := range processes {
		for _, aside := range p.Aside {
			complaints[aside.instance()] = append(complaints[aside.instance()], Complaint{p.ID, p.Host(), aside.Reason})
		}
	}
	instances := make([]Instance, 0, len(list))
	for _, i := range list {
		instances = append(instances, Instance{
			Service: i.Service, ID: i.ID, Addr: i.Addr, Weight: i.Weight, Load: i.Load, Draining: i.Draining || i.Lane != "",
			Metadata: i.Metadata, Started: i.Started, Aside: complaints[instanceName{i.Service, i.ID}],
			Lane: i.Lane, LaneDraining: i.Draining && i.Lane != "",
		})
	}
	return instances
}

type instanceName struct{ service, id string }
