// Package layout has the tests that say which package may import which.
package layout
