targets: [web.shop]
