package faulttest

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// documentedUser returns the config line for the user in docs/operations.md, and what a Cluster adds to it.
func documentedUser(t *testing.T) (user, forCluster string) {
	page, err := os.ReadFile("../../../docs/operations.md")
	require.NoError(t, err)
	rules := regexp.MustCompile(`(?m)^ACL SETUSER (.*)$[^+]*^(\+.*)$`).FindSubmatch(page)
	require.NotNil(t, rules)
	return "user " + string(rules[1]), " " + string(rules[2])
}

// withDocumentedACL starts a server with that user, after edit.
func withDocumentedACL(t *testing.T, edit *strings.Replacer) (*redistest.Server, func() redis.UniversalClient) {
	user, _ := documentedUser(t)
	s := redistest.Real(t, edit.Replace(user))
	return s, func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: s.Addr, Username: "rollcall", Password: "PASSWORD"})
	}
}

func TestTheDocumentedACLAllowsEverything(t *testing.T) {
	t.Parallel()
	s, dial := withDocumentedACL(t, strings.NewReplacer("rollcall:*", "rollcall:{default}:*"))
	f := direct(t, "default", dial)
	s.Do("FLUSHALL")
	f.recovers(s)
	s.Do("DEL", "rollcall:{default}:leases:pay")

	ctx, n := t.Context(), testbed.On(t, dial(), testbed.Steady)
	crashing := testbed.On(t, dial(), testbed.Brief)
	crashing.Add("other", "crashing")
	crashing.Crash()
	n.Sees("other")
	reg, cfg := n.Add("other", "x"), n.Config("big")
	revision := n.Set("big", "mode", strings.Repeat("x", 100_000))
	b := testbed.Bind[settings](n, "big")
	plan, err := cfg.PlanRollback(ctx, 0)
	for _, err := range []error{
		err, errOf(cfg.Apply(ctx, plan)), errOf(cfg.Read(ctx)), errOf(cfg.Status(ctx)), cfg.Wait(ctx, revision), errOf(n.Configs(ctx)),
		errOf(n.Services(ctx)), n.SetDraining(ctx, "other", "x", true), n.Refresh(ctx), reg.Unregister(), b.Close(), n.Close(),
	} {
		assert.NoError(t, err)
	}
	// go-redis's own greeting may be refused; it does without.
	denied := regexp.MustCompile(`object[ :]([a-z|]+)`).FindAllStringSubmatch(fmt.Sprint(s.Do("ACL", "LOG", 100).Val()), -1)
	for _, command := range denied {
		assert.Contains(t, command[1], "client")
	}
}

func errOf[T any](_ T, err error) error { return err }

func TestAnACLWithoutChannelsIsNamedAndNothingIsWritten(t *testing.T) {
	t.Parallel()
	s, dial := withDocumentedACL(t, strings.NewReplacer("&rollcall:*", ""))
	n := testbed.On(t, dial(), testbed.Steady)
	ctx, cancel := context.WithTimeout(t.Context(), redistest.Patience)
	defer cancel()
	for _, err := range []error{
		errOf(n.Register(ctx, rollcall.Instance{Service: "pay", Addr: "127.0.0.1:1"})),
		errOf(n.Pick(ctx, "pay")), errOf(n.Pick(ctx, "pay")), errOf(n.Watch(ctx, "other")),
		errOf(rollcall.Bind[settings](ctx, n.Config("app"))), n.Config("app").Set(ctx, "mode", "x"),
		errOf(n.OnInvalidate(ctx, "users", func(rollcall.Invalidation) {})), n.Invalidate(ctx, "users", "1"),
	} {
		assert.ErrorContains(t, err, "its ACL needs &rollcall:*")
	}
	assert.Empty(t, s.Keys())
}
