//go:build !firstrelease

package remote

import (
	"errors"

	"github.com/rollcall/rollcall"
)

// The methods in this file need the second release or today's code.

// Processes lists the namespace's processes.
func (c *Client) Processes(r Request, processes *[]rollcall.Process) error {
	ctx, cancel := r.context()
	defer cancel()
	list, err := c.rc.Processes(ctx)
	*processes = append(*processes, list...)
	return err
}

// Check asks the bindings about r.Change. A refusal shows in the verdicts, and is no error.
func (c *Client) Check(r Request, verdicts *[]rollcall.Verdict) error {
	ctx, cancel := r.context()
	defer cancel()
	list, err := c.rc.Config(r.Name).Check(ctx, r.Change)
	*verdicts = append(*verdicts, list...)
	if errors.Is(err, rollcall.ErrRejected) {
		return nil
	}
	return err
}

// StartCanary tries r.Change on every binding, and waits until they have it.
func (c *Client) StartCanary(r Request, _ *None) error {
	ctx, cancel := r.context()
	defer cancel()
	canary, err := c.rc.Config(r.Name).StartCanary(ctx, r.Change, rollcall.Target{Percent: 100})
	if err != nil {
		return err
	}
	return canary.Wait(ctx)
}

// Promote promotes a config's canary, whoever started it.
func (c *Client) Promote(r Request, revision *int64) error {
	ctx, cancel := r.context()
	defer cancel()
	canary, err := c.rc.Config(r.Name).Canary(ctx)
	if canary == nil {
		return errors.Join(errors.New("no canary was found"), err)
	}
	*revision, err = canary.Promote(ctx)
	return err
}

// Delete deletes a config.
func (c *Client) Delete(r Request, _ *None) error {
	ctx, cancel := r.context()
	defer cancel()
	return c.rc.Config(r.Name).Delete(ctx, "")
}

// Close closes the client in good order, which also writes its state directory.
func (c *Client) Close(Request, *None) error { return c.rc.Close() }
