// Command driver lets the suite steer a Go client: driver CLIENT HOST:PORT.
// The line protocol is described in ../../README.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"
)

const (
	heartbeat = 500 * time.Millisecond
	fetchWait = 250 * time.Millisecond
)

// text is a JSON string, or null when the slice is nil.
type text []byte

func (t text) MarshalJSON() ([]byte, error) {
	if t == nil {
		return []byte("null"), nil
	}
	return json.Marshal(string(t))
}

func (t *text) UnmarshalJSON(data []byte) error {
	var s *string
	err := json.Unmarshal(data, &s)
	if s != nil {
		*t = append(text{}, *s...)
	}
	return err
}

type record struct {
	Topic      string    `json:"topic"`
	Partition  int32     `json:"partition"`
	Offset     int64     `json:"offset"`
	Timestamp  int64     `json:"timestamp"`
	Key        text      `json:"key"`
	Value      text      `json:"value"`
	Headers    [][2]text `json:"headers,omitempty"`
	Codec      string    `json:"codec,omitempty"`
	ProducerID *int64    `json:"producer_id,omitempty"`
}

type groupDescription struct {
	State   string `json:"state"`
	Members int    `json:"members"`
}

// step is one action of a transactional producer.
type step struct {
	Do      string
	Records []record
	Offset  int64
}

// request holds the arguments of every operation.
type request struct {
	ID          int
	Op          string
	Topic       string
	Partition   int32
	Partitions  int32
	Offset      int64
	Timestamp   int64
	Batches     [][]record
	Acks        int16
	Idempotent  bool
	Whole       bool
	Codec       string
	Configs     map[string]*string
	Group       string
	Cooperative bool
	Instance    string
	SessionMs   int64 `json:"session_ms"`
	Protocol    string
	Pattern     string
	Also        string
	Isolation   string

	TransactionalID string `json:"transactional_id"`
	TimeoutMs       int64  `json:"timeout_ms"`
	Source          string
	Steps           []step

	Access    access
	User      string
	Password  string
	Mechanism string
}

func (r *request) timeout() time.Duration { return time.Duration(r.TimeoutMs) * time.Millisecond }

// topics is what a member subscribes to.
func (r *request) topics() []string {
	if r.Pattern != "" {
		return []string{r.Pattern}
	}
	if r.Also != "" {
		return []string{r.Topic, r.Also}
	}
	return []string{r.Topic}
}

func (r *request) readsCommitted() bool { return r.Isolation == "read_committed" }

// hold returns when the suite stops the request.
func (r *request) hold(ctx context.Context) {
	r.emit("holding", true)
	<-ctx.Done()
}

func (r *request) session() time.Duration { return time.Duration(r.SessionMs) * time.Millisecond }

var output sync.Mutex

func (r *request) emit(kind string, value any) {
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(map[string]any{"id": r.ID, kind: value}); err != nil {
		log.Fatal(err)
	}
}

// An operation's context ends when the suite stops it.
type operation func(context.Context, *request) (any, error)

var bootstrap string

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: driver CLIENT HOST:PORT")
	}
	operations := map[string]map[string]operation{
		"franz-go": franzOperations, "sarama": saramaOperations, "kafka-go": kafkaGoOperations,
	}[os.Args[1]]
	bootstrap = os.Args[2]

	stops := map[int]context.CancelFunc{}
	for input := json.NewDecoder(os.Stdin); ; {
		r := new(request)
		if err := input.Decode(r); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if r.Op == "stop" {
			stops[r.ID]()
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		stops[r.ID] = stop
		go func() {
			if run := operations[r.Op]; run == nil {
				r.emit("error", fmt.Sprintf("no operation %q", r.Op))
			} else if result, err := run(ctx, r); err != nil && !errors.Is(err, context.Canceled) {
				r.emit("error", err.Error())
			} else {
				r.emit("result", result)
			}
		}()
	}
}
