// Package interop tests that docs/storage.md is enough to read and write encrypted
// values with another implementation of HPKE. It is a module of its own, so that
// rollcall does not depend on that implementation.
package interop
