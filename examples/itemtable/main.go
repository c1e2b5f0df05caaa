// Command itemtable binds a JSON table, builds an index in Validate, and reloads
// both together. A table that Validate refuses never takes effect.
package main

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/internal/demoredis"
)

// An Item is one row of items.json.
type Item struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Price int    `json:"price"`
}

// Tables is one consistent snapshot: the index always belongs to its rows.
type Tables struct {
	Items []Item `config:"items.json"`

	byID map[int64]Item
}

// Validate runs on each new snapshot before anyone sees it.
func (t *Tables) Validate() error {
	t.byID = make(map[int64]Item, len(t.Items))
	for _, item := range t.Items {
		if _, taken := t.byID[item.ID]; taken {
			return fmt.Errorf("item %d is there twice", item.ID)
		}
		t.byID[item.ID] = item
	}
	return nil
}

func main() { demoredis.Main(run) }

func run(ctx context.Context, r *demoredis.Redis, out io.Writer) error {
	say := log.New(out, "", 0)
	p, err := r.Process(rollcall.Options{Namespace: "itemtable"})
	if err != nil {
		return err
	}

	// An operator would run: rollcall config set game --file items.json=items.json --wait
	cfg := p.Config("game")
	if err := cfg.Set(ctx, "items.json", `[{"id": 1, "name": "sword", "price": 100}]`); err != nil {
		return err
	}
	tables, err := rollcall.Bind[Tables](ctx, cfg)
	if err != nil {
		return err
	}
	say.Printf("at start: %+v", tables.Get().byID[1])

	for _, table := range []string{
		`[{"id": 1, "name": "sword", "price": 80}, {"id": 2, "name": "shield", "price": 50}]`,
		`[{"id": 1, "name": "sword", "price": 0}, {"id": 1, "name": "shield", "price": 50}]`,
	} {
		if err := cfg.Set(ctx, "items.json", table); err != nil {
			return err
		}
		if err := tables.Err(); err != nil {
			say.Print(err)
		}
		say.Printf("after an upload: %+v", tables.Get().byID[1])
	}
	return nil
}
