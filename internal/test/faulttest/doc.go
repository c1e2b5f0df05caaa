// Package faulttest holds the tests that break real Redis servers, and the
// network to them, under running clients.
package faulttest
