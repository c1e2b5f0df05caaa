package rollcall

import (
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/store"
)

func init() {
	inside.Of = func(client any) inside.Client {
		c := client.(*Client)
		return inside.Client{Namespace: c.opts.Namespace, Store: c.store, Decryptions: &c.bindings.Keyring.Decrypted, Drain: c.drainOf}
	}
}

func (c *Client) drainOf(service, id string) inside.Drain {
	r := c.services.Record(service, id)
	asRegistered := instanceOf(service, store.Record{Body: r.Body})
	return inside.Drain{ByItself: asRegistered.Draining, ByOperator: r.Drained()}
}
