image: {repository: example.com/gateway}
