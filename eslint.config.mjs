import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: [".servers", "dist", "node/lib", "target"] },
  { languageOptions: { globals: globals.node } },
  js.configs.recommended,
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts", "**/*.mts"] })),
];
