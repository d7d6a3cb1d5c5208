package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log"
	"os"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// access leads to a secured listener. With none of it, a client goes to the driver's own address.
type access struct {
	Bootstrap  string
	Truststore string
	Keystore   string
	Mechanism  string
	User       string
	Password   string
	TokenFile  string `json:"token_file"`
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func (a access) address() string {
	if a.Bootstrap == "" {
		return bootstrap
	}
	return a.Bootstrap
}

func (a access) tls() *tls.Config {
	if a.Truststore == "" {
		return nil
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(a.Truststore)))
	if a.Keystore != "" {
		config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(a.Keystore, a.Keystore))}
	}
	return config
}

func (a access) franzOptions() []kgo.Opt {
	options := []kgo.Opt{kgo.SeedBrokers(a.address()), kgo.DialTLSConfig(a.tls())}
	switch password := (scram.Auth{User: a.User, Pass: a.Password}); a.Mechanism {
	case "PLAIN":
		return append(options, kgo.SASL(plain.Auth{User: a.User, Pass: a.Password}.AsMechanism()))
	case "SCRAM-SHA-256":
		return append(options, kgo.SASL(password.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		return append(options, kgo.SASL(password.AsSha512Mechanism()))
	case "OAUTHBEARER":
		return append(options, kgo.SASL(oauth.Auth{Token: string(must(os.ReadFile(a.TokenFile)))}.AsMechanism()))
	}
	return options
}

// configureSarama logs in by PLAIN after SaslHandshake v0, as Sarama did by default up to 1.40.
func (a access) configureSarama(config *sarama.Config) {
	config.Net.TLS.Enable, config.Net.TLS.Config = a.Truststore != "", a.tls()
	if a.Mechanism != "" {
		config.ApiVersionsRequest = false
		config.Net.SASL.Enable, config.Net.SASL.Version = true, sarama.SASLHandshakeV0
		config.Net.SASL.User, config.Net.SASL.Password = a.User, a.Password
	}
}

func addScramUser(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
	mechanisms := map[string]kadm.ScramMechanism{"SCRAM-SHA-256": kadm.ScramSha256, "SCRAM-SHA-512": kadm.ScramSha512}
	user := kadm.UpsertSCRAM{User: r.User, Mechanism: mechanisms[r.Mechanism], Iterations: 4096, Password: r.Password}
	altered, err := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{user})
	return nil, errors.Join(err, altered.Error())
}
