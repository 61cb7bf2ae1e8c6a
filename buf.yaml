version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The services are called Jobs, Actors and so on.
    - SERVICE_SUFFIX
  ignore_only:
    # Jobs has a List too.
    RPC_REQUEST_STANDARD_NAME:
      - proto/gyre/v1/flow.proto
      - proto/gyre/v1/schedules.proto
    RPC_RESPONSE_STANDARD_NAME:
      - proto/gyre/v1/flow.proto
      - proto/gyre/v1/schedules.proto
  ignore:
    - proto/gyre/internal
