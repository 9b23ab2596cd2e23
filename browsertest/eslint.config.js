// Paths are relative to the repository's root, from where `npm run lint` runs.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dist/", "client/jetbridge.js"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: "An event's text must stay text." })),
      ],
    },
  },
  { files: ["browsertest/**", "examples/tracker/{dev,server}/*.js"], languageOptions: { globals: globals.node } },
];
