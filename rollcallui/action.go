package rollcallui

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/rollcall/rollcall/internal/audit"
)

// An outcome tells the page's script what to do after it has sent a form. The server
// never renders the form again, so what was typed stays in the browser, and no secret is sent back.
type outcome struct {
	Toast  string `json:"toast,omitempty"`  // a line to show
	Review string `json:"review,omitempty"` // HTML for the form's review
	Go     string `json:"go,omitempty"`     // a page to open
	Error  string `json:"error,omitempty"`

	Question string `json:"question,omitempty"` // nothing was done; send the form again with this as "confirmed"
	Yes      string `json:"yes,omitempty"`      // the label of the button that does so
}

// A submission is a form that was sent.
type submission struct {
	url.Values
	who         user
	fromBrowser bool
}

// A question stops an action until its user has agreed.
type question struct{ text, yes string }

func (q question) Error() string { return q.text }

// confirm returns a question, unless the user has agreed to this very text: if the
// danger has changed meanwhile, it asks again. Only a browser is asked, since a script
// that posts the form cannot answer.
func (s submission) confirm(text, yes string) error {
	if !s.fromBrowser || s.Get("confirmed") == text {
		return nil
	}
	return question{text, yes}
}

// action makes an endpoint of what handles a form.
func action(do func(context.Context, submission) (outcome, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := r.ParseForm(); err != nil {
			return bodyError(err)
		}
		ctx, cancel := writeContext(r)
		defer cancel()
		form := submission{r.PostForm, userOf(r), r.Header.Get("Origin") != ""} // browsers send an Origin with every POST
		done, err := do(audit.WithAuthor(ctx, form.who.Name), form)
		if q, asks := errors.AsType[question](err); asks {
			sendJSON(w, http.StatusConflict, encode(outcome{Question: q.text, Yes: q.yes}))
			return nil
		}
		if err != nil {
			done = outcome{Review: done.Review, Error: message(explainSilence(err))}
		}
		sendJSON(w, statusOf(err), encode(done))
		return nil
	}
}
