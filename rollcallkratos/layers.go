package rollcallkratos

import (
	"context"
	"errors"
	"slices"

	"github.com/go-kratos/kratos/v2/config"

	"github.com/rollcall/rollcall"
)

// NewSourceOver is [NewSource] on top of other sources, such as files. It loads and
// watches them too, and a key that is set in cfg wins whenever any of them changes:
//
//	config.WithSource(rollcallkratos.NewSourceOver[conf.Bootstrap](rc.Config("pay"), file.NewSource("configs")))
func NewSourceOver[T any](cfg *rollcall.Config, beneath ...config.Source) config.Source {
	return &layers{sources: append(slices.Clone(beneath), NewSource[T](cfg))}
}

// layers is one source made of several. The last is the top, which always gives all its keys.
type layers struct {
	sources []config.Source
	top     []*config.KeyValue // as last loaded
}

func (l *layers) Load() (all []*config.KeyValue, err error) {
	for _, source := range l.sources {
		if l.top, err = source.Load(); err != nil {
			return nil, err
		}
		all = append(all, l.top...)
	}
	return all, nil
}

func (l *layers) Watch() (config.Watcher, error) {
	ctx, cancel := context.WithCancel(context.Background())
	w := &layersWatcher{ctx: ctx, cancel: cancel, changes: make(chan layerChange), top: l.top}
	for i, source := range l.sources {
		watcher, err := source.Watch()
		if err != nil {
			return nil, errors.Join(err, w.Stop())
		}
		w.watchers = append(w.watchers, watcher)
		go w.forward(watcher, i == len(l.sources)-1)
	}
	return w, nil
}

type layersWatcher struct {
	ctx      context.Context
	cancel   context.CancelFunc
	watchers []config.Watcher
	changes  chan layerChange
	top      []*config.KeyValue // owned by Next
}

// A layerChange is what one layer's Next returned.
type layerChange struct {
	values []*config.KeyValue
	err    error
	isTop  bool
}

// forward ends as Kratos's own loop would: when the watcher says that it has been stopped.
func (w *layersWatcher) forward(watcher config.Watcher, isTop bool) {
	for {
		values, err := watcher.Next()
		if errors.Is(err, context.Canceled) {
			return
		}
		select {
		case w.changes <- layerChange{values, err, isTop}:
		case <-w.ctx.Done():
			return
		}
	}
}

// Next follows a lower layer's change with the top's keys. Kratos merges them in one
// step, so no observer sees the lower value in between.
func (w *layersWatcher) Next() ([]*config.KeyValue, error) {
	select {
	case <-w.ctx.Done():
		return nil, w.ctx.Err()
	case change := <-w.changes:
		switch {
		case change.err != nil:
			return nil, change.err
		case change.isTop:
			w.top = change.values
			return w.top, nil
		}
		return slices.Concat(change.values, w.top), nil
	}
}

func (w *layersWatcher) Stop() (err error) {
	w.cancel()
	for _, watcher := range w.watchers {
		err = errors.Join(err, watcher.Stop())
	}
	return err
}
