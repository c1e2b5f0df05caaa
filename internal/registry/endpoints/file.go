package endpoints

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/saved"
	"github.com/rollcall/rollcall/internal/store"
)

// FileKey names the file that holds a service's last list.
func FileKey(service string) saved.Key {
	return saved.Key{Kind: string(store.KindService), Name: service}
}

// mostEmptyFiles bounds the files of services without instances, since callers may ask for any number of unknown names.
const mostEmptyFiles = 250

// A listFile is a service's file in the state directory. It belongs to the feed's goroutine.
type listFile struct {
	dir        *saved.Dir
	key        saved.Key
	emptyFiles *atomic.Int32 // how many the client has made and not removed

	exists    bool
	madeEmpty bool // it counts among emptyFiles
	records   []store.Record
}

// read reports whether there is a saved list, which take then returns once.
func (f *listFile) read() bool {
	content, ok := f.dir.Read(f.key)
	if !ok {
		return false
	}
	if f.records, f.exists = store.DecodeList(content); !f.exists {
		f.dir.Unreadable(f.key, errors.New("it is not a list of instances"))
	}
	return f.exists
}

func (f *listFile) take() (records []store.Record) {
	records, f.records = f.records, nil
	return records
}

func (f *listFile) save(empty bool, records func() []store.Record) {
	if f.dir == nil {
		return
	}
	if empty && !f.exists {
		if f.emptyFiles.Load() >= mostEmptyFiles {
			return
		}
		f.emptyFiles.Add(1)
		f.madeEmpty = true
	}
	f.exists = true
	f.dir.Save(f.key, func() []byte { return store.EncodeList(records()) })
}

func (f *listFile) remove() {
	if f.madeEmpty {
		f.emptyFiles.Add(-1)
	}
	if f.exists {
		f.dir.Remove(f.key)
	}
}

// Gone returns those of the files whose service has no record in Redis. It returns none
// just after an outage, when instances may still be on their way back.
func (s *Set[S]) Gone(files []saved.Key) []saved.Key {
	var listed []string
	err := s.link.Background(func(ctx context.Context) (err error) {
		listed, _, err = s.store.IndexedServices(ctx)
		return err
	})
	if regained, lost := s.link.Contact.Regained(); err != nil || lost || time.Since(regained) < s.link.TTL {
		return nil
	}
	slices.Sort(listed)
	return slices.DeleteFunc(files, func(file saved.Key) bool {
		_, exists := slices.BinarySearch(listed, file.Name)
		return exists
	})
}
