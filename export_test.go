package rollcall

import (
	"context"
	"time"
)

// Advertised is the choice of an address, apart from this machine's interfaces.
var Advertised = advertised

// DropUnused does what a resync would at that time.
func (c *Client) DropUnused(now time.Time) { c.services.DropUnused(now) }

// ExpireCaches does what a resync does every ten minutes.
func (c *Client) ExpireCaches(ctx context.Context) error { return c.caches.Expire(ctx) }
