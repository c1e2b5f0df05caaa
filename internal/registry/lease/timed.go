package lease

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/task"
)

// This file has the changes that a lease makes by itself as time passes.

// warmUp raises the published weight from one tenth to ten, in the keeper's WarmUp.
func (l *Lease) warmUp() {
	began := time.Now()
	for raise := range time.Duration(9) {
		if task.Sleep(l.life, time.Until(began.Add(l.keeper.WarmUp/9*(raise+1)))) != nil {
			return
		}
		l.mu.Lock()
		l.tenths++
		l.seq++
		l.mu.Unlock()
		if l.keeper.link.Contact.Down() == nil {
			_ = l.keeper.rewrite([]*Lease{l}) // what fails goes with the next heartbeat
		}
	}
}

// OnHeartbeat has callback run every TTL/3, with a context that ends after a TTL.
// Its errors are logged. A later call replaces it, and nil removes it.
func (l *Lease) OnHeartbeat(callback func(context.Context) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.callback = callback
	if callback != nil && !l.callingBack {
		l.callingBack = true
		go l.callBack() // not a task: Close does not wait for user code
	}
}

func (l *Lease) callBack() {
	client := l.keeper.link
	trouble := link.Trouble{Failed: "ignoring an OnHeartbeat report", Recovered: "OnHeartbeat reports work again"}
	for next := time.Now().Add(client.TTL / 3); task.Sleep(l.life, time.Until(next)) == nil && l.life.Err() == nil; {
		next = time.Now().Add(client.TTL / 3)
		l.mu.Lock()
		callback := l.callback
		l.mu.Unlock()
		if callback != nil {
			ctx, cancel := context.WithTimeout(l.life, client.TTL)
			trouble.Note(client, callback(ctx), "service", l.Service, "id", l.ID)
			cancel()
		}
	}
}
