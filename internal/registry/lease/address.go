package lease

// At returns the leases whose instances have that address. It is for each request
// that a server takes, so it needs a lock only after a change.
func (k *Keeper) At(addr string) []*Lease {
	if index := k.byAddr.Load(); index != nil {
		return (*index)[addr]
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	index := map[string][]*Lease{}
	for l := range k.leases {
		body, _ := l.State()
		index[body.Addr] = append(index[body.Addr], l)
	}
	k.byAddr.Store(&index)
	return index[addr]
}

// addrsChanged drops the index after an update. It takes mu, or else At could read the old
// address, this could drop the index, and At could then store the outdated one.
func (k *Keeper) addrsChanged() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.byAddr.Store(nil)
}

// TakesCalls reports whether l is the registration that started then, in Unix
// milliseconds, and has neither ended nor been drained.
func (l *Lease) TakesCalls(started int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started == started && l.life.Err() == nil && !l.body.Draining && l.operatorDrain%2 == 0
}
