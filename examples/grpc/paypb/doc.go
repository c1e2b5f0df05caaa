// Package paypb is the interface, which is all that the provider and the consumer share.
package paypb

//go:generate protoc --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative pay.proto
