package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/charset"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const natsTimeout = 10 * time.Second

type pubCmd struct {
	Target string  `arg:"" name:"topic[.subject]" help:"Where to publish, such as orders.42."`
	JSON   *string `arg:"" optional:"" name:"json" help:"The message. Without it, or with -, standard input: one value, an array, or JSON Lines."`

	NATS          string   `name:"nats" placeholder:"URL" default:"nats://127.0.0.1:4222" env:"JETBRIDGE_NATS_URL" help:"The NATS server, with user:password@ or token@ if it asks. The default is ${default}."`
	Creds         string   `placeholder:"FILE" env:"JETBRIDGE_NATS_CREDS_FILE" help:"A NATS credentials file."`
	InboxPrefix   string   `placeholder:"PREFIX" help:"The prefix of the subjects on which the NATS user may receive replies, if it is not _INBOX."`
	SubjectPrefix string   `placeholder:"PREFIX" env:"JETBRIDGE_STREAM_SUBJECT_PREFIX" help:"The subject_prefix of the topic's stream."`
	NATSSubject   string   `name:"nats-subject" placeholder:"SUBJECT" help:"The topic's nats_subject, if it has one. It replaces the prefix and the topic's name."`
	Header        []string `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A NATS header for every message. Repeat it for more."`
	Lenient       bool     `help:"Also take upsert and further headers: for a topic with lenient: true."`
	Raw           bool     `help:"Do not ask for State Protocol messages: for a topic with a payload_schema."`
}

func (*pubCmd) Help() string {
	return `Nothing is published unless all of the input is valid. The bridge still applies the topic's own schemas, and lists what it rejects at /admin/rejected.

Examples:

	jetbridge pub orders.42 '{"type":"order","key":"1","value":{},"headers":{"operation":"insert"}}'
	jetbridge pub inbox -H 'Jetbridge-Audience: alice' < messages.jsonl`
}

func (c *pubCmd) Run(ctx context.Context, p Process) error {
	subject, err := c.subject()
	if err != nil {
		return err
	}
	header, err := parseHeaders(c.Header)
	if err != nil {
		return err
	}
	messages, err := c.messages(ctx, p, header)
	if err != nil {
		return err
	}
	if len(messages) > 1 && header.Get(jetstream.MsgIDHeader) != "" {
		return errors.New("with one Nats-Msg-Id, NATS would drop every message but the first; publish them one at a time")
	}
	nc, err := c.connect()
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(natsTimeout))
	if err != nil {
		return err
	}
	// Publish one at a time, so that after a failure it is known which messages were stored.
	for i, m := range messages {
		ack, err := js.PublishMsg(ctx, &nats.Msg{Subject: subject, Header: header, Data: m.body})
		if err != nil && len(messages) > 1 {
			return fmt.Errorf("%s, after %d of %d were published: %w", m.place, i, len(messages), explainPublish(subject, err))
		} else if err != nil {
			return explainPublish(subject, err)
		}
		if ack.Duplicate {
			fmt.Fprintln(p.Stderr, "not stored again: an earlier message has this Nats-Msg-Id")
		}
		if err := p.println(ack.Sequence); err != nil {
			return err
		}
	}
	return nil
}

func (c *pubCmd) subject() (string, error) {
	target, err := parseTarget(c.Target, subject.Check)
	if err != nil {
		return "", err
	}
	roots := subject.Roots{}
	if c.NATSSubject != "" {
		if err := subject.CheckRoot(c.NATSSubject); err != nil {
			return "", fmt.Errorf("--nats-subject: %w", err)
		}
		roots[target.Topic] = c.NATSSubject
	}
	if c.SubjectPrefix != "" {
		if err := subject.Check(c.SubjectPrefix); err != nil {
			return "", fmt.Errorf("--subject-prefix: %w", err)
		}
	}
	return subject.NewMap(c.SubjectPrefix, roots).ToNATS(target.Topic, target.Subject), nil
}

var headerLine = regexp.MustCompile(`^([\w.-]+):[ \t]*([^\r\n]*)$`)

func parseHeaders(lines []string) (nats.Header, error) {
	header := nats.Header{}
	for i, line := range lines {
		parts := headerLine.FindStringSubmatch(line)
		if parts == nil {
			return nil, fmt.Errorf("header %d must be one line such as -H 'Jetbridge-Audience: alice'", i+1)
		}
		name := parts[1]
		// NATS recognizes this header only in its exact case.
		if strings.EqualFold(name, jetstream.MsgIDHeader) {
			name = jetstream.MsgIDHeader
		}
		header.Add(name, parts[2])
	}
	return header, nil
}

// declaresLossOrEnd reports whether the headers make a mark that declares a loss or its end, and so has no body.
func declaresLossOrEnd(header nats.Header) bool {
	for name := range header {
		if strings.EqualFold(name, event.LostHeader) || strings.EqualFold(name, event.CompleteHeader) {
			return true
		}
	}
	return false
}

// argumentHint covers the usual mistakes: the shell removed the quotes, or the argument is a file name.
const argumentHint = "quote JSON for your shell, or give a file with < FILE"

func (c *pubCmd) messages(ctx context.Context, p Process, header nats.Header) (messages []message, err error) {
	switch {
	case c.JSON == nil && declaresLossOrEnd(header):
		return []message{{}}, nil
	case c.JSON == nil || *c.JSON == "-":
		var input []byte
		if input, err = readInput(ctx, p.Stdin); err == nil {
			messages, err = splitMessages("standard input", input)
		}
	case c.Raw:
		messages = []message{{body: []byte(*c.JSON)}}
		if !json.Valid(messages[0].body) {
			fmt.Fprintln(p.Stderr, "warning: the argument is not JSON, so a bridge will reject it;", argumentHint)
		}
	default:
		if messages, err = splitMessages("the argument", charset.ToUTF8([]byte(*c.JSON))); err != nil {
			err = fmt.Errorf("%w; %s", err, argumentHint)
		}
	}
	if err != nil || c.Raw {
		return messages, err
	}
	rule, err := schema.Compile(nil, nil, schema.Options{Lenient: c.Lenient})
	if err != nil {
		return nil, err
	}
	depth := config.Default().Limits.MaxEventDepth
	for _, m := range messages {
		if _, err := rule.Check(m.body, depth); err != nil {
			return nil, fmt.Errorf("%s: not a State Protocol message: %w; nothing was published (--lenient checks as a lenient topic does, and --raw skips this check)", m.place, err)
		}
	}
	return messages, nil
}

func (c *pubCmd) connect() (*nats.Conn, error) {
	// The address may hold a password, so no error repeats it.
	errAddress := errors.New("--nats must be an address such as nats://127.0.0.1:4222; percent-encode the punctuation of a password")
	if natsio.HasRawPassword(c.NATS) {
		return nil, errAddress
	}
	opts := []nats.Option{nats.Name("jetbridge pub"), nats.NoReconnect(), nats.Timeout(natsTimeout)}
	if c.InboxPrefix != "" {
		opts = append(opts, nats.CustomInboxPrefix(c.InboxPrefix))
	}
	if c.Creds != "" {
		opts = append(opts, nats.UserCredentials(c.Creds))
	}
	nc, err := nats.Connect(c.NATS, opts...)
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		return nil, errAddress
	}
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return nil, errors.New("NATS refused the credentials; put user:password@ or token@ in --nats, or name a file with --creds")
	case err != nil:
		return nil, fmt.Errorf("cannot reach NATS: %w; start it (jetbridge dev does), or name its address with --nats", err)
	}
	return nc, nil
}

// tooLarge is JetStream's code for a message above the stream's size limit.
const tooLarge jetstream.ErrorCode = 10054

func explainPublish(subject string, err error) error {
	api, _ := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return fmt.Errorf("no stream captures %s; declare its topic (under topics, or as an argument of dev) and start the bridge, or give its stream's --subject-prefix or its --nats-subject", subject)
	case errors.Is(err, nats.ErrMaxPayload), api != nil && api.ErrorCode == tooLarge:
		return errors.New("the message is too large; shrink it, or raise limits.max_event_bytes")
	case api != nil:
		return fmt.Errorf("NATS refused the message: %s", api.Description)
	}
	return fmt.Errorf("NATS did not acknowledge the message, which may or may not be stored: %w", err)
}
