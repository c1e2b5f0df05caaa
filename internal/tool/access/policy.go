// Package access reads the file of rollcall serve --access, which says who has a
// personal token, and which names each team may write.
package access

import (
	"regexp"
	"slices"
)

// A Policy is one version of the file. It is never changed.
type Policy struct {
	users  map[TokenHash]string
	hashes map[string]TokenHash        // by user
	rights map[string][]*regexp.Regexp // by member, one for each of their teams that may write
}

// UserOf returns whose personal token that is.
func (p *Policy) UserOf(token string) (user string, found bool) {
	user, found = p.users[HashOf(token)] // the time of this can tell only of the hash, which is no secret
	return user, found
}

// TokenHashOf is not found for a user without a personal token.
func (p *Policy) TokenHashOf(user string) (_ TokenHash, found bool) {
	hash, found := p.hashes[user]
	return hash, found
}

// IsWriter reports whether there is any name that user may write.
func (p *Policy) IsWriter(user string) bool { return len(p.rights[user]) > 0 }

// MayWrite reports whether user may write the config, the service and the cache of that name.
func (p *Policy) MayWrite(user, name string) bool {
	return slices.ContainsFunc(p.rights[user], func(names *regexp.Regexp) bool { return names.MatchString(name) })
}
