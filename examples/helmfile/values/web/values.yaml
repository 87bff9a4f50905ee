# The storefront.
image: {repository: example.com/shop/web, tag: "3.1"}
