package store

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/wire"
)

// Why a write was not made.
var (
	ErrConflict   = errors.New("conflict")
	ErrBound      = errors.New("a running binding uses the config")
	ErrMissing    = errors.New("no such instance")
	ErrUndeclared = errors.New("the declarations have changed")
)

// ErrChannelDenied means that the Redis user may not use rollcall's channels.
var ErrChannelDenied = errors.New("the Redis user has no permission (NOPERM) for rollcall's pub/sub channels; its ACL needs &rollcall:* +publish +subscribe")

// ErrReadOnly means that the Redis user may read a config, and not write it.
const ErrReadOnly = serverError("the Redis user has no permission (NOPERM) to write this config; see rollcall acl --write")

// serverError is an error that a script caught and returned as text.
type serverError string

func (e serverError) Error() string { return string(e) }
func (serverError) RedisError()     {}

var refusal = regexp.MustCompile(`<<(format|publish|readonly) (.*)>>`)

// deniedByACL knows the words of Redis 6.2 and 7.0, and those of later servers.
var deniedByACL = regexp.MustCompile(`user executing the script can't|ACL failure|NOPERM`)

// explain turns a script's refusal into its Go error.
func explain(err error) error {
	if _, ok := errors.AsType[redis.Error](err); !ok {
		return err
	}
	switch found := refusal.FindStringSubmatch(err.Error()); {
	case found != nil && found[1] == "format":
		return &wire.FormatError{Format: found[2]}
	case found != nil && found[1] == "readonly":
		return ErrReadOnly
	case found != nil && deniedByACL.MatchString(found[2]):
		return fmt.Errorf("%w: %w", ErrChannelDenied, serverError(found[2]))
	case found != nil:
		return fmt.Errorf("PUBLISH failed: %w", serverError(found[2]))
	case Denied(err):
		return fmt.Errorf("the Redis user has no permission (NOPERM) for this; rollcall doctor says what it may do: %w", err)
	case Full(err):
		return fmt.Errorf("the Redis server is at its maxmemory limit: %w", err)
	}
	return err
}

// Denied reports whether err says that the Redis user lacks a right.
func Denied(err error) bool { return Refused(err) && deniedByACL.MatchString(err.Error()) }

// Full reports whether err says that Redis is at its maxmemory limit.
func Full(err error) bool { return Refused(err) && strings.Contains(err.Error(), "OOM command") }

// Refused reports whether err is Redis's answer, as opposed to a failure to get one.
func Refused(err error) bool {
	_, answered := errors.AsType[redis.Error](err)
	_, newer := errors.AsType[*wire.FormatError](err)
	return answered || newer
}

// Unavailable reports whether err is an outage: there was no answer, or Redis says
// that it cannot serve yet. A wrong password or ACL is none.
func Unavailable(err error) bool {
	if err == nil || errors.Is(err, errs.ErrClosed) || errors.Is(err, errs.ErrInvalid) || errors.Is(err, errs.ErrConflict) {
		return false
	}
	return !Refused(err) || redis.IsLoadingError(err) || redis.IsMasterDownError(err) || redis.IsClusterDownError(err) ||
		redis.IsTryAgainError(err) || redis.IsMaxClientsError(err) || redis.HasErrorPrefix(err, "BUSY ")
}

var refusesWrites = regexp.MustCompile(`\b(MISCONF|READONLY|NOREPLICAS)\b`)

// RefusesWrites reports whether err says that Redis takes no writes for now: it
// cannot save, has been demoted, or has too few replicas. A script's error may wrap that.
func RefusesWrites(err error) bool { return Refused(err) && refusesWrites.MatchString(err.Error()) }

// Unauthenticated reports whether err says that the user or the password is wrong or missing.
func Unauthenticated(err error) bool { return redis.IsAuthError(err) }
