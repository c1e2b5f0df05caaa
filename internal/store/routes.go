package store

// A RoutesReport says which state of the routes a caller has in effect. It is part of the
// process's record, since a status of its own would be one more thing for idle processes to renew.
type RoutesReport struct {
	Epoch    string `json:"epoch,omitempty"`
	Tag      string `json:"tag,omitempty"`
	Revision int64  `json:"revision,omitempty"`
	Rejected int64  `json:"rejected,omitempty"` // the latest revision to write a bad value that is still stored
	Unread   bool   `json:"unread,omitempty"`   // it calls without routes
	Error    string `json:"error,omitempty"`    // the cause of either
}
