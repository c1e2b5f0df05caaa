package rollcall

import "time"

// Advertised is the choice of an address, apart from this machine's interfaces.
var Advertised = advertised

// DropUnused does what a check would at that time.
func (c *Client) DropUnused(now time.Time) { c.services.dropUnused(now) }

// InboxEvents is how many events a feed holds before it drops them.
const InboxEvents = inboxEvents
