package rollcallgrpc

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// policyConfig is the value of loadBalancingConfig that selects the policy.
const policyConfig = `[{"` + scheme + `": {}}]`

// A serviceConfig is gRPC's, by the names of its fields in lower case: gRPC takes any case.
type serviceConfig map[string]json.RawMessage

func parseServiceConfig(text string) (serviceConfig, error) {
	var fields serviceConfig
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		return nil, err
	} else if fields == nil {
		return nil, errors.New("it is null")
	}
	config := serviceConfig{}
	for name, value := range fields {
		config[strings.ToLower(name)] = value
	}
	return config, nil
}

type methodConfig struct {
	Names       []methodName    `json:"name"`
	Timeout     string          `json:"timeout,omitempty"`
	RetryPolicy json.RawMessage `json:"retryPolicy,omitempty"`
}

// A methodName without a Method covers its whole service, and an empty one all services.
type methodName struct {
	Service string `json:"service"`
	Method  string `json:"method"`
}

// A callRoute is the settings of a route that gRPC applies. In the zero value they are off.
type callRoute struct {
	timeout time.Duration
	retries int
}

// callRouteOf reads the result of [rollcall.Client.WatchRoute], in which "off" parses as 0.
//
// It leaves out a timeout from "*". That holds only for calls without a deadline, while
// a service config would also cut a longer deadline short.
func callRouteOf(service string, settings map[string]string) (r callRoute) {
	r.timeout, _ = time.ParseDuration(settings[service+".timeout"])
	r.retries, _ = strconv.Atoi(cmp.Or(settings[service+".retries"], settings["*.retries"]))
	return r
}

const (
	retryPolicy = `{"maxAttempts": %d, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}`

	// A failure takes a token and a success gives back a fifth of one, and retries stop when
	// half are gone. That is a reserve of ten, and then one retry for every five good calls.
	retryBudget = `{"maxTokens": 20, "tokenRatio": 0.2}`
)

// withRoute returns the caller's service config with the policy, and with r for the unary
// methods that it does not cover. Naming each of them keeps the timeout off streams.
func withRoute(callers string, r callRoute) (string, error) {
	config, err := parseServiceConfig(callers)
	if err != nil {
		return "", err
	}
	config["loadbalancingconfig"] = json.RawMessage(policyConfig)
	var entries []json.RawMessage
	_ = json.Unmarshal(config["methodconfig"], &entries) // there may be none; gRPC says what else is wrong

	var others, idempotent methodConfig
	if r != (callRoute{}) {
		idempotent.Names, others.Names = unaryMethods(namedIn(entries))
	}
	if r.timeout > 0 {
		others.Timeout = fmt.Sprintf("%.9fs", r.timeout.Seconds())
		idempotent.Timeout = others.Timeout
	}
	if r.retries > 0 && len(idempotent.Names) > 0 {
		idempotent.RetryPolicy = fmt.Appendf(nil, retryPolicy, 1+r.retries)
		if config["retrythrottling"] == nil {
			config["retrythrottling"] = json.RawMessage(retryBudget)
		}
	}
	for _, entry := range []methodConfig{idempotent, others} {
		if len(entry.Names) > 0 {
			text, _ := json.Marshal(entry) // strings, and JSON of our own
			entries = append(entries, text)
			config["methodconfig"], _ = json.Marshal(entries)
		}
	}
	text, err := json.Marshal(config)
	return string(text), err
}

func namedIn(entries []json.RawMessage) map[methodName]bool {
	covered := map[methodName]bool{}
	for _, text := range entries {
		var entry methodConfig
		_ = json.Unmarshal(text, &entry) // gRPC says what is wrong with it
		for _, name := range entry.Names {
			covered[name] = true
		}
	}
	return covered
}

// unaryMethods lists those in the program's generated code, but for the covered.
func unaryMethods(covered map[methodName]bool) (idempotent, others []methodName) {
	add := func(m protoreflect.MethodDescriptor) {
		name := methodName{string(m.Parent().FullName()), string(m.Name())}
		options, _ := m.Options().(*descriptorpb.MethodOptions)
		switch {
		case m.IsStreamingClient(), m.IsStreamingServer():
		case covered[name], covered[methodName{Service: name.Service}], covered[methodName{}]:
		case options.GetIdempotencyLevel() != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN:
			idempotent = append(idempotent, name)
		default:
			others = append(others, name)
		}
	}
	for file := range protoregistry.GlobalFiles.RangeFiles {
		for s := range file.Services().Len() {
			methods := file.Services().Get(s).Methods()
			for m := range methods.Len() {
				add(methods.Get(m))
			}
		}
	}
	return idempotent, others
}
