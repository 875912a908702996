version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  except:
    # Muster's RPCs return the resource itself where there is nothing to add to it.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  # Other people's APIs keep their own names.
  ignore:
    [proto/armada, proto/k8s.io, proto/google, proto/grpc, proto/rainbow, proto/coordination, proto/tf_data]
breaking:
  use: [FILE]
