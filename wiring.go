package rollcall

import (
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/caches"
	"github.com/rollcall/rollcall/internal/config/binder"
	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/config/declared"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/presence"
	"github.com/rollcall/rollcall/internal/registry/lease"
	"github.com/rollcall/rollcall/internal/saved"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/traffic"
)

// connect joins the client's mechanisms to the hub, which has the one pub/sub
// connection and the periodic resync. It does no I/O.
func (c *Client) connect(rdb redis.UniversalClient) {
	c.link = link.New(c.opts.TTL, c.opts.RefreshInterval, c.log)
	c.store = store.New(rdb, c.opts.Namespace, store.Host{
		Life: c.link.Life, Tasks: &c.link.Tasks, Replied: c.link.Contact.Replied,
		Failed: func(outage error) {
			if outage != nil {
				c.link.Contact.Failed(outage)
			}
			c.hub.StartResyncs() // which tell whether Redis is there, and when it is back
		},
	})
	c.link.Recover = c.store.Recover
	c.hub = feed.NewHub(c.link, c.store)
	c.saved = saved.Open(c.opts.StateDir, c.store.DB(), c.opts.Namespace, c.log)
	startsInOutage := c.saved != nil

	c.presence = presence.NewProcess(c.link, c.store, c.id, c.describe)
	c.statuses = presence.NewStatuses(c.link, c.store, c.presence.Changed)
	c.leases = lease.NewKeeper(c.link, c.hub, c.store, lease.Options{WarmUp: c.opts.WarmUp, Postpone: startsInOutage, Changed: func() {
		c.presence.Changed()
		c.routes.ownChanged.Raise()
		c.noteLanes()
	}})
	c.services.Init(c.link, c.hub, c.store, c.saved, c.newService)
	c.caches = caches.NewSet(c.link, c.hub, c.store, c.id, startsInOutage)
	c.configs = copies.NewSet(c.link, c.hub, c.store, c.saved, c.presence.Changed)
	c.routes.init(c)
	c.hub.Implicit = c.Config(RoutesConfig).feed()
	c.bindings = &binder.Set{
		Link: c.link, Store: c.store, Hub: c.hub, Configs: c.configs, Statuses: c.statuses, Presence: c.presence,
		Keyring:   &encryption.Keyring{Path: c.opts.DecryptionKeyFile, Setting: "Options.DecryptionKeyFile"},
		ProcessID: c.id, Labels: c.opts.Labels, HasStateDir: startsInOutage,
	}
	c.reporter = &traffic.Reporter{Link: c.link, Hub: c.hub, Store: c.store, ProcessID: c.id, Observe: c.observeCalls}
	c.calls.CalledChanged = c.reporter.SetCalled
	c.declarations = declared.NewChecker(c.store)

	c.pruner = saved.Pruner{
		Dir: c.saved, Tasks: &c.link.Tasks, Period: 2 * c.opts.TTL,
		InUse: func(file saved.Key) bool {
			return c.hub.Find(store.Feed{Kind: store.Kind(file.Kind), Name: file.Name}) != nil
		},
		Gone: map[string]func([]saved.Key) []saved.Key{string(store.KindService): c.services.Gone, string(store.KindConfig): c.configs.Gone},
	}

	c.hub.Batched = []*link.Routine{c.leases.Routine, c.statuses.Routine, c.presence.Routine}
	c.hub.Resynced = func(result store.BatchResult) {
		c.services.Resynced(result.Due)
		c.caches.Resynced()
		c.pruner.Resynced()
	}
}
